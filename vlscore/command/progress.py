"""Progress on standard error: a bar on a terminal, and elsewhere a line for each step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress(unit: str, done: int, total: int) -> Iterator[Callable[[str], None]]:
    """A progress display. It yields a function to call after each step, with that step's name."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(unit, total=total, completed=done)

        def advance(detail: str) -> None:
            bar.advance(task)
            if not console.is_terminal:
                console.out(f"{bar.tasks[0].completed:.0f}/{total} {detail}".rstrip())

        yield advance
