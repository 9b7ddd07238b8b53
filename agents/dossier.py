"""What a consumer keeps about a model from one job to the next."""

from overmind.engines.direct import Planner
from overmind.engines.profile import Features, Profile
from overmind.models.form import Reading
from overmind.models.knowledge.base import KnowledgeBase
from overmind.models.model import Model


class Dossier:
    """It holds no reference to its model, so it can go when the model does."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._planners: dict[Reading, Planner] = {}
        self._leads: dict[str, float] | None = None

    def planner(self, model: Model, reading: Reading) -> Planner:
        reading = reading if isinstance(model, KnowledgeBase) else "worlds"
        if reading not in self._planners:
            self._planners[reading] = Planner(model.form(reading).graph)
        return self._planners[reading]

    def predicted_leads(self, model: Model, reading: Reading) -> dict[str, float]:
        if self._leads is None:
            covered = self._profile.covers(model)
            self._leads = self._profile.predict(Features.of(model, self.planner(model, reading))) if covered else {}
        return self._leads
