"""The old name of a page, until `tasks.extract` calls `sources_of`."""

from processing.page import Page


def PageText(page: Page) -> Page:
    return page
