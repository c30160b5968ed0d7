"""The service: a model, loaded and warm, that takes requests from any thread."""

from collections.abc import Callable

from ..contract.request import Outcome, Request
from .admission import Ticket
from .call import Call
from .documents.call import DocumentsCall, pages_to_split
from .e_invoice import Answered, with_e_invoice, without_the_model
from .each_page import PagedCall
from .launch import Launch
from .plan import Plan
from .runtime import Runtime

AnyCall = Call | PagedCall | DocumentsCall | Answered


class Service(Runtime):
    """The entry point for requests, whatever transport they came by."""

    def start(
        self, request: Request, ticket: Ticket, gone: Callable[[], bool] = lambda: False
    ) -> AnyCall:
        """Admit a request and hand it to the engine, or raise a RequestError."""
        allowance = ticket.allowance(request, gone)
        request = self.blobs.fetch(request, allowance)
        if request.each_page:
            return PagedCall(self, request, ticket, gone)
        request = with_e_invoice(self, request, allowance)
        if answered := without_the_model(self, request, allowance, ticket.arrived):
            return answered
        if places := pages_to_split(self, request, allowance):
            return DocumentsCall(self, request, places, ticket, gone)
        return Launch(self, request, allowance).start(ticket, gone)

    def answer(self, request: Request) -> Outcome:
        with self.admission.enter() as ticket:
            return self.start(request, ticket).outcome()

    def planner(self, request: Request) -> Callable[[int], Plan]:
        """A function that gives the request's plan at any picture budget. Nothing is run."""
        return Launch(self, request).plan_at
