"""How the stored fields of one instance become an instance of today's class.

An instance is state that its class's hooks have already seen, so it is put together with no hook.
The class may have changed since, or the reader may ask for another one:

- A field whose type is as it was is trusted. Any other is checked against its new type.
- The constructor runs if it has something new to do. Whatever a hook had already done to a field
  is then put back, so that it is not done twice.
"""

import copy
from contextlib import suppress
from typing import Any

from perdure.persist.values import hints, kinds
from perdure.persist.values.expected import Expected, field_hints
from perdure.persist.values.layouts import AFTER, BEFORE, Layout, hook_on, layout_of
from perdure.persist.values.marks import Kind
from perdure.persist.values.validating import from_fields, validate


class Plan:
    def __init__(self, kind: Kind, hint: Any, strict: bool) -> None:
        layout = layout_of(hints.origin_of(hint))
        assert layout is not None
        self.layout, self.hint, self.strict = layout, hint, strict
        self.hints = field_hints(hint)
        digests = kind.fields.split()
        self.unchanged = {n for n, h in self.hints.items() if kinds.field_digest(n, h) in digests}
        self.expected = {
            name: Expected([h, Any] if name in self.unchanged else [h], strict=strict, inside=True)
            for name, h in self.hints.items()
        }
        ran = {hook for hook in layout.hooks if kinds.digest(hook) in kind.hooks.split()}
        same_name = kinds.kind_of(layout.cls).bare_name == kind.bare_name
        nothing_new = kind.sort == layout.sort and ran == layout.hooks
        self.same_class = same_name or nothing_new
        # A class's new hook waits for new instances, if with it the old ones would run again.
        self.has_work = not nothing_new and not (same_name and ran)
        self.settled = {
            name
            for name, field in layout.fields.items()
            if ran & {AFTER, BEFORE, hook_on(name)} or field.parameter is None
        }

    def build(self, fields: dict[str, Any], details: dict[str, Any]) -> Any:
        layout, attributes = self.layout, details.get("attributes", {})
        bits = details.get("unset", 0)
        unset = [name for index, name in enumerate(fields) if bits >> index & 1] if bits else ()
        if self.same_class and attributes:
            fields = {name: item for name, item in fields.items() if name not in attributes}
        if self.strict and (unknown := layout.unknown(fields)):
            raise dropped(layout, unknown)
        if self.has_work or (fitted := self._fitted(fields)) is None:
            instance = self._construct(fields)
        elif details.get("construct") and layout.shape is not tuple:
            instance = self._with_attributes_made_again(fitted)
        else:
            instance = layout.assemble(fitted)
        if self.same_class:
            layout.put_hidden(instance, unset, details.get("private", {}))
            for name in attributes.keys() - layout.fields.keys():
                layout.put(instance, name, attributes[name])
        return instance

    def _fitted(self, stored: dict[str, Any]) -> dict[str, Any] | None:
        """The fields as the class has them now, or None if only its constructor can tell."""
        layout = self.layout
        if stored.keys() == self.unchanged == layout.fields.keys():
            return stored
        fields = dict(stored)
        for alias, name in layout.aliases.items():
            if alias in fields and alias not in layout.fields and name not in fields:
                fields[name] = fields.pop(alias)
        if layout.unknown(fields) and (layout.forbids_extras or BEFORE in layout.hooks):
            return None
        for name in layout.fields.keys() - self.unchanged:
            field = layout.fields[name]
            if name not in fields:
                if field.default is None or (field.parameter is None and AFTER in layout.hooks):
                    return None
            else:
                try:
                    fields[name] = self._checked(name, fields[name])
                except Exception:  # The constructor converts it, or says what is wrong.
                    return None
        return fields

    def _checked(self, name: str, value: Any) -> Any:
        if name in self.unchanged or hints.is_unresolved(self.hints[name]):
            return value
        return validate(value, self.hints[name])

    def _construct(self, fields: dict[str, Any]) -> Any:
        layout = self.layout
        if layout.shape is tuple:
            return from_fields(layout, self.hints)(fields, self.hint)
        instance = validate(layout.plain_form(_copied(fields)), self.hint)
        for name in self.settled & fields.keys():
            # If its type has changed to one that it does not fit, the constructor's value stands.
            with suppress(Exception):
                layout.put(instance, name, self._checked(name, fields[name]))
        return instance

    def _with_attributes_made_again(self, fields: dict[str, Any]) -> Any:
        try:
            instance = self.layout.construct(_copied(fields))
        except Exception:  # It needs an `InitVar`, or cannot take what it made the first time.
            return self.layout.assemble(fields)
        for name in fields.keys() & self.layout.fields.keys():
            self.layout.put(instance, name, fields[name])
        return instance


def _copied(fields: dict[str, Any]) -> dict[str, Any]:
    """For a hook that changes a collection in place."""
    return {
        name: copy.copy(item) if isinstance(item, list | dict | set) else item
        for name, item in fields.items()
    }


def dropped(layout: Layout, names: list[Any]) -> TypeError:
    return TypeError(f"{layout.cls.__name__} has no field {', '.join(map(repr, names))}")
