"""Stock clients that act as the tenants of a SharedDaemon."""

import hashlib

from harness.programs import Runner
from harness.stock import pb


class Member(Runner):
    """A Runner with a tenant's token."""

    def __init__(self, daemon, tenant, lease=600, session=None):
        self.name, self.token = tenant, daemon.tokens[tenant]
        super().__init__(daemon.address, lease, session)

    def _options(self):
        options = super()._options()
        options["metadata"].append(("authorization", f"Bearer {self.token}"))
        return options

    def packet(self):
        return f"{self.session} Bearer {self.token}"

    def status(self):
        reply = self.method("/tensord.v1.Compute/Status")(b"", **self._options())
        return pb.StatusReply.FromString(reply)

    def own(self):
        """Its Tenant in Status."""
        return next(tenant for tenant in self.status().tenants if tenant.name == self.name)

    def held(self):
        """The memory that it uses on the first device, and its resident bytes there."""
        device = self.own().devices[0]
        return device.memory_used, device.resident_bytes


def file_of(state, name, tenant="anonymous"):
    """Where docs/durable.md says that a durable tensor is kept."""
    digest = hashlib.sha256(f"{tenant}/{name}".encode()).hexdigest()
    return state / "tensors" / f"{tenant}.{digest}.safetensors"
