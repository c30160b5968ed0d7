"""A preset's reply about a file, from the answers about the documents in it."""

from collections.abc import Sequence

from ..contract.reply import Reply, ReplyWarning, Subdocument


def file_reply(documents: Sequence[Subdocument]) -> Reply:
    """The first document's answer and, if there are several, `documents` with a warning."""
    reply = documents[0].as_reply()
    if reply.error:  # at the top level, it would say that nothing was read
        warning = ReplyWarning(code="no_data", message=f"There is no `data`. {reply.error.message}")
        reply = Reply(data=None, confidence={}, min_confidence=None, warnings=[warning])
    if len(documents) == 1:
        return reply
    message = (
        f"The file holds {len(documents)} documents. `data` is only the first: see `documents`."
    )
    if is_unread(documents[-1]):
        reply.finish_reason = "deadline"
        message = (
            "The deadline left pages unread. `data` is only the first document: see `documents`."
        )
    reply.documents = list(documents)
    reply.warnings = [*reply.warnings, ReplyWarning(code="several_documents", message=message)]
    return reply


def is_unread(document: Subdocument) -> bool:
    """Whether it stands for the pages that a request's deadline left."""
    return bool(document.error and document.error.code == "deadline_too_short")
