"""The agent card of a kind."""

import inspect

from a2a import types
from a2a.utils.constants import PROTOCOL_VERSION_0_3, PROTOCOL_VERSION_1_0, TransportProtocol

from perdure.a2a.messages import MEDIA_TYPES
from perdure.api.turns.behaviors import Behavior

_INTERFACES = (
    (TransportProtocol.JSONRPC, PROTOCOL_VERSION_1_0),
    (TransportProtocol.HTTP_JSON, PROTOCOL_VERSION_1_0),
    (TransportProtocol.JSONRPC, PROTOCOL_VERSION_0_3),
)


def card_of(kind: str, behavior: Behavior, url: str, *, needs_token: bool) -> types.AgentCard:
    told = inspect.getdoc(behavior.handle) if inspect.isroutine(behavior.handle) else None
    description = told or f"An agent of the kind {kind}"
    card = types.AgentCard(
        name=kind,
        description=description,
        version=str(behavior.version),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding=binding.value, protocol_version=version)
            for binding, version in _INTERFACES
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=MEDIA_TYPES,
        default_output_modes=MEDIA_TYPES,
        skills=[types.AgentSkill(id=kind, name=kind, description=description, tags=[kind])],
    )
    if needs_token:
        card.security_schemes["token"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["token"].SetInParent()
    return card
