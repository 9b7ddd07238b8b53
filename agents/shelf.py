"""The models that an agent keeps at hand, by content hash."""

from collections import OrderedDict
from collections.abc import Callable

from overmind.agents.pacing import SILENCE
from overmind.broker.messages import OVERSEER, FetchModel, Message
from overmind.models.model import Model

_MOST_BYTES = 2**30


class Shelf:
    """Past its bounds, it drops the model that was used longest ago. Jobs hold on to their own."""

    def __init__(self, most_models: int = 64) -> None:
        self._most_models = most_models
        self.models: OrderedDict[str, Model] = OrderedDict()
        self._asked: dict[str, float] = {}

    def get(self, digest: str) -> Model | None:
        if digest in self.models:
            self.models.move_to_end(digest)
        return self.models.get(digest)

    def put(self, model: Model) -> None:
        self._asked.pop(model.digest, None)
        self.models.setdefault(model.digest, model)
        while len(self.models) > self._most_models or (
            len(self.models) > 1 and sum(kept.memory for kept in self.models.values()) > _MOST_BYTES
        ):
            self.models.popitem(last=False)

    def fetch(self, digest: str, address: str, now: float, send: Callable[[str, Message], None]) -> None:
        """Ask the overseer for a model, unless an earlier request may still be on its way."""
        self._asked = {asked: when for asked, when in self._asked.items() if now - when < SILENCE}
        if digest not in self._asked:
            self._asked[digest] = now
            send(OVERSEER, FetchModel(digest=digest, reply_to=address))
