"""What a start says on standard error."""

from vlscore.client.slow_start import stages, telling_stages

from ..support.server import wait_for


def test_only_a_slow_start_says_what_it_is_doing(capsys):
    with telling_stages(after_seconds=60):
        stages.info("Reading the weights")
    assert capsys.readouterr().err == ""

    with telling_stages(after_seconds=0):
        stages.info("Reading the weights")
        assert wait_for(lambda: capsys.readouterr().err).startswith("Reading the weights...")
        stages.info("Warming up")
    stages.info("Another client's stage")
    assert capsys.readouterr().err.strip() == "Warming up..."
