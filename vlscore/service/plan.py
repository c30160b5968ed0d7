"""A request at one picture budget: the work that it gives the engine, and what that will cost."""

from processing.errors import RequestError

from ..contract.request import Classify, Convert, Extract, Locate, Question, Request
from ..engine.engine import Engine
from ..engine.jobs import Job
from ..tasks.base import Context, Responder
from ..tasks.classify import Classification
from ..tasks.convert import Conversion
from ..tasks.extract import Extraction
from ..tasks.generate import Generation
from ..tasks.locate import Location


def _responder(question: Question, context: Context) -> Responder:
    match task := question.task:
        case Extract():
            return Extraction(question, task, context)
        case Classify():
            return Classification(question, task, context)
        case Locate():
            return Location(question, task, context)
        case Convert():
            return Conversion(question, task, context)
    return Generation(question, context)


class Plan:
    def __init__(self, request: Request, context: Context, engine: Engine) -> None:
        self.media, self._engine = context.media, engine
        self.responders: dict[str, Responder | RequestError] = {}
        for name, question in request.questions.items():
            try:
                self.responders[name] = _responder(question, context)
            except RequestError as error:
                if not request.named or error.code in ("too_large", "context_length_exceeded"):
                    raise
                self.responders[name] = error
        self.owners = {
            inference: responder
            for responder in self.responders.values()
            if isinstance(responder, Responder)
            for inference in responder.inferences
        }
        self.seconds = engine.estimate(list(self.owners)).seconds  # to the first token, when idle
        reserved = [
            each for owner in dict.fromkeys(self.owners.values()) for each in owner.reserved
        ]
        self._most = engine.estimate([*self.owners, *reserved])

    def extend(self, job: Job, responder: Responder) -> None:
        """Hand the responder's follow-ups to the engine."""
        inferences, responder.unsubmitted = responder.unsubmitted, []
        self.owners |= dict.fromkeys(inferences, responder)
        self._engine.extend(job, inferences)

    def memory(self, seconds_left: float) -> int:
        """The most bytes that it can take before its deadline."""
        return self._most.memory(seconds_left) + self.media.decode_bytes()
