"""Seeded classes of every sort, with hooks that must not run twice, and instances of them."""

import dataclasses
import datetime as dt
import enum
import ipaddress
import itertools
import random
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import attrs
import pydantic
from typing_extensions import TypedDict

# pydantic has no schema for some of the generated classes.
UNCHECKED = pydantic.GetPydanticSchema(lambda *_: {"type": "any"})


class Shape(NamedTuple):
    hint: Any
    make: Callable[[], Any]


def exact(value):
    """A form that shows every class, and all the state that `==` overlooks."""
    cls = type(value)
    if isinstance(value, enum.Enum):
        return cls, value.value
    if isinstance(value, pydantic.BaseModel):
        state = vars(value), value.model_extra, value.__pydantic_private__
        return cls, exact(state), sorted(value.model_fields_set)
    if dataclasses.is_dataclass(value) or attrs.has(cls):
        slots = [name for base in cls.__mro__ for name in vars(base).get("__slots__", ())]
        state = {name: getattr(value, name) for name in slots if name[0] != "_"}
        return cls, exact(dict(sorted((state | getattr(value, "__dict__", {})).items())))
    if isinstance(value, dict):
        return cls, exact([*value.items()]), getattr(value, "default_factory", None)
    if isinstance(value, set | frozenset):
        return cls, sorted(map(repr, value))
    if isinstance(value, list | tuple | deque):
        return cls, [exact(item) for item in value], getattr(value, "maxlen", None)
    return cls, repr(value)


def hundredfold(number):
    return number * 100


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self._names = (f"C{seed}_{number}" for number in itertools.count())

    def case(self):
        """A type, and a value of it."""
        shape = self.record(3) if self.random.random() < 0.7 else self.union(2)
        if self.random.random() < 0.3:
            return list[shape.hint], self._some(shape)
        return shape.hint, shape.make()

    def _number(self):
        return self.random.randrange(1, 1000)

    def _some(self, shape):
        return [shape.make() for _ in range(self.random.randrange(3))]

    def enum(self):
        base = self.random.choice([enum.Enum, enum.IntEnum, enum.StrEnum, enum.Flag, enum.IntFlag])
        mixed = {"type": str} if base is enum.Enum and self.random.random() < 0.5 else {}
        cls = base(next(self._names), "a b c", **mixed)
        members = [*cls, cls.a | cls.c] if issubclass(cls, enum.Flag) else [*cls]
        return Shape(cls, lambda: self.random.choice(members))

    def scalar(self):
        number = self._number
        shapes = [
            Shape(int, number),
            Shape(str, lambda: self.random.choice(["", "é", "$perdure.typed"])),
            Shape(bytes, lambda: self.random.randbytes(2)),
            Shape(Decimal, lambda: Decimal(number()) / 8),
            Shape(dt.date, lambda: dt.date.fromordinal(number())),
            Shape(Path, lambda: Path("/srv", str(number()))),
            Shape(Fraction, lambda: Fraction(number(), 7)),
            Shape(ipaddress.IPv4Address, lambda: ipaddress.IPv4Address(number())),
            Shape(pydantic.HttpUrl, lambda: pydantic.HttpUrl(f"https://example.com/{number()}")),
        ]
        return self.random.choice(shapes) if self.random.random() < 0.7 else self.enum()

    def shape(self, depth):
        if depth <= 0:
            return self.scalar()
        choices = [self.collection, self.record, self.union, self.loose, lambda _: self.scalar()]
        return self.random.choice(choices)(depth)

    def collection(self, depth):
        item, key = self.shape(depth - 1), self.scalar()

        def pairs():
            return {key.make(): each for each in self._some(item)}

        shapes = [
            Shape(list[item.hint], lambda: self._some(item)),
            Shape(Sequence[item.hint], lambda: self._some(item)),
            Shape(tuple[key.hint, item.hint], lambda: (key.make(), item.make())),
            Shape(frozenset[key.hint], lambda: frozenset(self._some(key))),
            Shape(deque[item.hint], lambda: deque(self._some(item), 5)),
            Shape(dict[key.hint, item.hint], pairs),
            Shape(OrderedDict[key.hint, item.hint], lambda: OrderedDict(pairs())),
            Shape(defaultdict[key.hint, list], lambda: defaultdict(list, {key.make(): [1]})),
            Shape(TypedDict(next(self._names), {"x": item.hint}), lambda: {"x": item.make()}),
            Shape(item.hint | None, lambda: self.random.choice([None, item.make()])),
        ]
        return self.random.choice(shapes)

    def loose(self, depth):
        return Shape(Any, self.record(depth).make)

    def union(self, depth):
        """Of classes that look alike."""
        fields, sort = self._fields(depth), self._sort()
        one, other = sort(fields), sort(fields)
        return Shape(one.hint | other.hint, lambda: self.random.choice([one, other]).make())

    def record(self, depth):
        sort = self.random.choice([self._sort(), self._sort(), self.root, self.named_tuple])
        fields = self._fields(depth)
        base = sort(fields)
        if sort in (self.root, self.named_tuple) or self.random.random() < 0.7:
            return base
        heir = sort(fields | {"more": self.scalar()}, base.hint)
        return Shape(base.hint, lambda: self.random.choice([base, heir]).make())

    def _sort(self):
        return self.random.choice([self.dataclass, self.attrs, self.model])

    def _fields(self, depth):
        return {f"f{n}": self.shape(depth - 1) for n in range(self.random.randint(1, 3))}

    def _maker(self, cls, fields, **more):
        def make():
            made = cls(**{name: shape.make() for name, shape in (fields | more).items()})
            if hasattr(made, "notes"):
                made.notes.append(self._number())
            return made

        return Shape(cls, make)

    def dataclass(self, fields, base=None):
        def post_init(self, scale):
            object.__setattr__(self, "cents", self.cents * scale)

        frozen = base.__dataclass_params__.frozen if base else self.random.random() < 0.5
        cls = dataclasses.make_dataclass(
            next(self._names),
            [
                *((name, shape.hint) for name, shape in fields.items()),
                ("cents", int),
                ("scale", dataclasses.InitVar[int]),
                ("notes", list[int], dataclasses.field(init=False, default_factory=list)),
            ],
            bases=(base,) if base else (),
            namespace={"__post_init__": post_init},
            frozen=frozen,
            slots=self.random.random() < 0.5,
        )
        number = Shape(int, self._number)
        return self._maker(cls, fields, cents=number, scale=number)

    def attrs(self, fields, base=None):
        declared = {name: attrs.field(type=shape.hint) for name, shape in fields.items()}
        declared["cents"] = attrs.field(type=int, converter=hundredfold)
        declared["notes"] = attrs.field(type=list[int], init=False, factory=list)
        cls = attrs.make_class(
            next(self._names),
            declared,
            bases=(base or object,),
            frozen=self.random.random() < 0.5,
            slots="__slots__" in vars(base) if base else self.random.random() < 0.5,
        )
        return self._maker(cls, fields, cents=Shape(int, self._number))

    def model(self, fields, base=None):
        hints = {name: Annotated[shape.hint, UNCHECKED] for name, shape in fields.items()}
        hints["cents"] = Annotated[int, pydantic.AfterValidator(hundredfold)]
        namespace = {
            "__module__": __name__,
            "__annotations__": hints | {"remark": str},
            "model_config": {"extra": "allow"},
            "cents": pydantic.Field(alias="Cents"),
            "remark": "",
            "_seen": pydantic.PrivateAttr(default=None),
        }
        cls = type(next(self._names), (base or pydantic.BaseModel,), namespace)
        more = {self.random.choice(["remark", "extra"]): Shape(str, lambda: "")}
        public = self._maker(cls, fields, Cents=Shape(int, self._number), **more)
        private = self.scalar()

        def make():
            model = public.make()
            model._seen = private.make()
            return model

        return Shape(cls, make)

    def root(self, fields):
        shape = fields["f0"]
        namespace = {
            "__module__": __name__,
            "__annotations__": {"root": Annotated[shape.hint, UNCHECKED]},
        }
        cls = type(next(self._names), (pydantic.RootModel,), namespace)
        return Shape(cls, lambda: cls(shape.make()))

    def named_tuple(self, fields):
        hints = [(name, shape.hint) for name, shape in fields.items()]
        return self._maker(NamedTuple(next(self._names), hints), fields)
