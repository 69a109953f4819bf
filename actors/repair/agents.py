"""An agent's state row, from the inbox, the timers and the logs that it has left."""

from dataclasses import replace

from perdure.actors.agents import logs, memory
from perdure.actors.agents.agent import PROFILES, Agent, awaited_key, state_key
from perdure.actors.agents.retraction import Retract
from perdure.actors.agents.schedules import EVERY_S_MIN
from perdure.actors.agents.state import AgentState, Held, hint_of
from perdure.actors.core.bus import job_key, letter_text
from perdure.actors.core.records import Message, Task
from perdure.actors.history.recording import FAILURES
from perdure.actors.repair.history import repair_history
from perdure.actors.repair.table import Table, last_name, number_of
from perdure.actors.repair.waits import drop_broken_turns, open_inputs, repair_waits
from perdure.actors.scheduling import hints
from perdure.actors.waits.parking import input_key
from perdure.persist import keys
from perdure.persist.values.records import NULL


def repair_agents(table: Table) -> None:
    # The gaps that it has made so far are closed below, so it starts again.
    for op in table.letters:
        if isinstance(op, Retract) and (key := job_key(op.owner())) in table:
            table.put(key, letter_text(replace(op, after=None, removed=0)))
    wanted: dict[str, bytes] = {}
    agents = []
    for profile in table.under(PROFILES).values():
        name, prefix = profile.name, Agent.prefix_of(profile.name)
        state = table.get(state_key(name)) or AgentState()
        _repair_timers(table, prefix, state)
        _repair_held(table, prefix, state)
        drop_broken_turns(table, name, state)
        _repair_inbox(table, prefix, state)
        _repair_logs(table, prefix)
        _repair_item_list(table, prefix)
        wanted |= repair_history(table, profile, state)
        agents.append((name, profile, state))
    inputs = open_inputs(table)
    for name, profile, state in agents:
        repair_waits(table, name, state, inputs)
        if state != AgentState() or state_key(name) in table:
            table.save(state_key(name), state)
        if hint := hint_of(profile, state):
            # Format 2 has every hint under one prefix, where it may stay.
            is_near = hint == table.get(key := hints.key(hints.AGENTS, name))
            wanted[key if is_near else hints.key_of_agent(name, hint)] = hints.text(hint)
    for prefix in (hints.AGENTS, hints.LATER, FAILURES):
        table.replace(prefix, {key: wanted[key] for key in wanted if key.startswith(prefix)})


def _repair_timers(table: Table, prefix: str, state: AgentState) -> None:
    dues = []
    for key, timer in table.under(prefix + "timer/").items():
        if timer.name != last_name(key) or not (timer.every is None or timer.every >= EVERY_S_MIN):
            table.lose(key, "the timer's name or period is damaged")
        else:
            dues.append(timer.due)
    state.next_timer = min(dues, default=None)


def _is_there(table: Table, prefix: str, held: Held) -> bool:
    is_own = held.row.startswith((prefix + "input", prefix + "inbox/", input_key(prefix, "")))
    match table.get(held.row) if is_own else None:
        case Task(ref=name):
            return (held.source, held.name) == ("task", name)
        case Message(id=name, timer=timer):
            return (held.source, held.name) in (("message", name), ("timer", timer))
    return False


def _repair_held(table: Table, prefix: str, state: AgentState) -> None:
    """An input that is let go here is still in its inbox, its queue or its timer, if anywhere."""
    if (held := state.held) and not _is_there(table, prefix, held):
        if held.source == "message" and held.row not in table:
            table.found.lose(held.row, f"the message {held.name} that was being worked on is gone")
        held = None
    inbox = table.keys(prefix + "inbox/")
    if held and held.row in inbox[1:]:
        held = None
    state.held = held
    saved = {last_name(key): key for key in table.keys(prefix + "once/")}
    if held:
        held.once = tuple(name for name in held.once if name in saved)
        held.superseded |= held.source == "timer" and (
            f"{prefix}timer/{keys.escape(held.name)}" not in table
        )
    for name, key in saved.items():
        if not (held and name in held.once):
            table.lose(key, "the turn that saved it is unknown, and will compute it again")
    if not (held and held.row == prefix + "input"):
        table.remove(prefix + "input")


def _repair_inbox(table: Table, prefix: str, state: AgentState) -> None:
    inbox = table.keys(prefix + "inbox/")
    waiting = [key for key in inbox if not (state.held and key == state.held.row)]
    if (missing := state.inbox_size - len(waiting)) > 0:
        table.found.lose(prefix + "inbox", f"{missing:,} of its waiting messages are gone")
    if inbox:
        state.inbox_tail = number_of(inbox[-1]) + 1
    state.inbox_tail = max(state.inbox_tail, 0)
    state.inbox_head = state.inbox_tail - len(waiting)
    inputs = [table.get(key) for key in (*inbox, *table.keys(input_key(prefix, "")))]
    table.close_gaps(prefix + "inbox/", waiting, state.inbox_head)
    awaited = [awaited_key(prefix, m.id) for m in inputs if isinstance(m, Message) and m.awaited]
    table.replace(awaited_key(prefix, ""), {k: table.found.rows.get(k, NULL) for k in awaited})


def _repair_logs(table: Table, prefix: str) -> None:
    for log in sorted(table.names(prefix + "log/") | table.names(prefix + "log-length/")):
        entries = table.keys(start := f"{prefix}log/{keys.escape(log)}/")
        length = table.get(length_key := logs.length_key(prefix, log)) or 0
        first = table.get(logs.start_key(prefix, log)) or 0
        entries = [key for key in entries if number_of(key) >= first]
        end = max(length, number_of(entries[-1]) + 1 if entries else first)
        if missing := end - first - len(entries):
            table.found.lose(start[:-1], f"{missing:,} of its entries are gone")
        table.close_gaps(start, entries, first)
        table.save(length_key, first + len(entries))


def _repair_item_list(table: Table, prefix: str) -> None:
    """With too small a length, the next push would write over items."""
    start = memory.memory_key(prefix, "items/")
    items = [key for key in table.keys(start) if _is_counter(key.removeprefix(start))]
    if items:
        length = number_of(items[-1]) + 1
        table.close_gaps(start, items, length - len(items))
        table.save(memory.memory_key(prefix, "length"), length)


def _is_counter(text: str) -> bool:
    return text.isdecimal() and text == keys.counter(int(text[-15:]))
