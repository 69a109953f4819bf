"""Which agent a server hosts, remembered so that it keeps its id across restarts."""

from perdure.actors.core.machine import Singleton
from perdure.actors.core.operation import Address, Operation, operation


class Host(Singleton):
    table = "host"


SERVED_KEY = Host.prefix_of() + "served"


@operation("get_served_agent", "read-only")
class GetServedAgent(Operation[str | None]):
    """Give the name of the agent that `perdure agent serve` hosted last."""

    def owner(self) -> Address:
        return Host, ""

    async def apply(self, host: Host) -> str | None:
        return await host.rows.load(SERVED_KEY, str)


@operation("set_served_agent", "admin")
class SetServedAgent(Operation[None]):
    """Choose the agent that `perdure agent serve` hosts from its next start, given no name."""

    agent: str

    def owner(self) -> Address:
        return Host, ""

    async def apply(self, host: Host) -> None:
        host.rows.save(SERVED_KEY, self.agent)
