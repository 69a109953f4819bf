"""All that `perdure` offers. It is imported when the first of these names is used."""

# ruff: noqa: F401, F403
import perdure.sync
from perdure.api.agent import Agent as Agent
from perdure.api.kb import KnowledgeBase as KnowledgeBase
from perdure.api.pages import Pages as Pages
from perdure.api.records import *
from perdure.api.runtime import Runtime as Runtime
from perdure.api.turns.behaviors import Behavior as Behavior
from perdure.api.turns.behaviors import Retry as Retry
from perdure.api.turns.kb import TurnKnowledgeBase as TurnKnowledgeBase
from perdure.api.turns.limiting import Slot as Slot
from perdure.api.turns.places import current_turn as current_turn
from perdure.api.turns.turn import Turn as Turn
from perdure.opening.connecting import connect as connect
from perdure.opening.runtime import open_runtime as open_runtime
from perdure.public_names import publish

publish({"Behavior": Behavior, "Retry": Retry})
