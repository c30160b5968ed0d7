"""A converted page's blocks as its answer. It imports no model code, as a text layer needs none."""

from collections.abc import Sequence

from processing.markdown import write, write_block
from processing.page import Block, Page

from ..contract.reply import PageBlock, Reply
from ..contract.request import Answer


def text_layer_answer(page: Page, form: str) -> Answer:
    """The answer for a page that is taken from its PDF's own text."""
    answer = Answer(reply=Reply(origin="text_layer"))
    set_page(answer, page.blocks, page.margins, form)
    return answer


def set_page(answer: Answer, blocks: Sequence[Block], margins: Sequence[str], form: str) -> None:
    """Give an answer its page's text, `blocks` and `margins`."""
    answer.text = write(blocks, form)
    answer.reply.blocks = [_in_reply(block, form) for block in blocks]
    if margins:
        answer.reply.margins = [*margins]


def _in_reply(block: Block, form: str) -> PageBlock:
    """A block as `result` has it, though a heading's level is not spelt in its text."""
    text = write_block(block, form)
    if block.kind == "heading" and form == "markdown":
        text = text.partition(" ")[2]
    box = [round(edge) for edge in block.box] if block.box else None
    return PageBlock(kind=block.kind, text=text, level=block.level, box=box)
