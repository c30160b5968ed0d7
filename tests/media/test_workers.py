"""No file can hold up, crash or swell the service: it costs its own request, and no other."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from PIL import Image

from processing.errors import RequestError
from processing.pages import Pages
from processing.pdf.page_reading import read_page
from processing.picture import Size
from processing.video import FrameRule
from vlscore.contract.request import Upload
from vlscore.contract.settings import MB, Settings
from vlscore.media.allowance import Allowance
from vlscore.media.workers import pool, supervisor
from vlscore.media.workers.reader import FileReader
from vlscore.service import watchdog
from vlscore.service.admission import Admission

from ..processing.test_files import seen
from ..processing.test_video import opened
from ..support import pdfs
from ..support.pictures import b64, clip, mosaic, pdf, saved
from ..support.server import ROOT, is_alive, wait_for, workers_under

ENDLESS, SHORT = pdfs.endless(), {"max_tokens": 4, "max_image_tokens": 64}
PHOTO = saved(mosaic(1), "JPEG")


@pytest.fixture(scope="module")
def workers():
    with closing(pool.Pool()) as running:
        yield running


def read(workers, file, **limits):
    [picture], _ = FileReader(workers, Settings(), Allowance(**limits)).open_file(
        Upload(file, "file"), Pages()
    )
    return picture.decode(picture.size)


def refusal(workers, file, **limits):
    with pytest.raises(RequestError) as caught:
        read(workers, file, **limits)
    return caught.value


def struggling(pid):
    """The workers that have been on one page for long enough to lose their priority."""
    usual = psutil.Process(pid).nice()
    return [each for each in workers_under(pid) if is_alive(each) and each.nice() > usual]


def test_a_worker_gives_what_this_process_would_and_imports_no_torch(workers):
    reader, page = FileReader(workers, Settings()), pdfs.one_page(pdfs.printed("Total due"))
    for file in PHOTO, page:
        assert read(workers, file).tobytes() == seen(file).tobytes()
    assert reader.page(Upload(page, "file"), 1) == read_page(page, "file", 1, 10**8)
    video = Upload(clip([mosaic(1)] * 4, 2), "video", is_video=True)
    sampled, _ = reader.open_clip(video, 2, FrameRule(2))
    size = Size(64, 64)
    here, _ = opened(video.data, rule=FrameRule(2))
    assert reader.render_clip(video, sampled, size) == list(here.render(size))
    worker = workers.take()
    assert "libtorch" not in Path(f"/proc/{worker.process.pid}/maps").read_text()
    workers.give_back(worker, finished=True)


@pytest.mark.parametrize("way", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_is_lost_at_rest_costs_nothing(workers, way):
    read(workers, PHOTO)
    resting = [worker.process for worker in workers._idle]
    for process in resting:
        process.send_signal(way)
    assert read(workers, PHOTO).tobytes() == seen(PHOTO).tobytes()
    wait_for(lambda: not any(map(is_alive, resting)))


def test_quick_jobs_from_many_clients_queue_for_the_kept_workers(monkeypatch):
    started, worker = [], pool.Worker
    monkeypatch.setattr(pool, "Worker", lambda: started.append(worker()) or started[-1])
    with closing(pool.Pool()) as workers, ThreadPoolExecutor(12) as clients:
        sizes = set(clients.map(lambda _: read(workers, PHOTO).size, range(36)))
    assert sizes == {(320, 256)}
    assert len(started) <= 2


def test_a_job_in_the_queue_keeps_its_deadline_and_then_leaves_the_queue():
    with closing(pool.Pool(kept=1)) as workers:
        taken, past = workers.take(), time.monotonic() - 10
        assert refusal(workers, PHOTO, arrived=past, deadline=past).code == "overloaded"
        workers.give_back(taken, finished=True)
        assert read(workers, PHOTO).size == (320, 256)


def test_with_no_deadline_a_file_still_has_a_limit(workers, monkeypatch):
    monkeypatch.setattr(supervisor, "_MOST_CPU_SECONDS", 0.6)
    assert refusal(workers, ENDLESS).code == "deadline_too_short"


def test_a_worker_borrows_the_memory_that_no_header_foretold(workers):
    admission, drawing = Admission(4, 100 * MB), pdfs.plan(3000)
    with admission.enter() as ticket:
        assert refusal(workers, drawing, borrow=ticket.borrow).code == "too_large"
        with admission.enter(20 * MB):
            assert refusal(workers, drawing, borrow=ticket.borrow).code == "overloaded"
        assert ticket.borrowed == 0
        assert read(workers, PHOTO, borrow=ticket.borrow).size == (320, 256)


def test_a_picture_too_large_for_the_instance_is_refused_from_its_header(score, monkeypatch):
    monkeypatch.setattr(score.service.admission, "_memory", 200 * MB)
    monkeypatch.setattr(FileReader, "render", None)
    file = saved(Image.new("RGBA", (4000, 3000), (9, 9, 9, 99)), "WEBP", lossless=True, method=0)
    assert score(image=b64(file), **SHORT)["error"]["code"] == "too_large"


def test_time_lost_waiting_for_a_worker_is_overloaded(score, monkeypatch):
    take = pool.Pool.take
    monkeypatch.setattr(pool.Pool, "take", lambda *given: time.sleep(2) or take(*given))
    assert score(image=b64(PHOTO), deadline_ms=1900, **SHORT)["error"]["code"] == "overloaded"


def test_slow_files_hold_up_no_other_and_end_when_their_clients_go(server):
    body = json.dumps({"file": b64(ENDLESS)} | SHORT)
    request = f"POST /score HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    with ExitStack() as stack:
        for _ in range(3):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(request.encode())
        wait_for(lambda: len(struggling(server.process.pid)) == 3)
        busy = struggling(server.process.pid)
        assert server.post({"file": b64(pdf(mosaic(1)))} | SHORT)[1]["finish_reason"] == "length"
        assert all(map(is_alive, busy))
    wait_for(lambda: not any(map(is_alive, busy)), 20)


@pytest.mark.parametrize(("share", "code"), [(1, "deadline_too_short"), (0.1, "overloaded")])
def test_a_file_is_ended_at_the_deadline_and_blamed_if_it_had_a_core(
    workers, monkeypatch, share, code
):
    read(workers, PHOTO)
    monkeypatch.setattr(pool.Worker, "cpu_seconds", lambda _: share * time.monotonic())
    now = time.monotonic()
    error = refusal(workers, ENDLESS, arrived=now, deadline=now + 0.7)
    assert (error.code, error.param) == (code, "file")
    assert not workers._busy


def test_workers_killed_and_stopped_under_load_cost_only_their_own_requests(server):
    files = [b64(pdf(mosaic(1), mosaic(2))), b64(PHOTO), b64(mosaic(3))]
    alone, done = [server.post({"file": f} | SHORT)[1]["result"] for f in files], threading.Event()

    def keep_asking(file):
        return {
            server.post({"file": file} | SHORT)[1].get("result") for _ in iter(done.is_set, True)
        }

    with ThreadPoolExecutor() as threads:
        others = [threads.submit(keep_asking, file) for file in files]
        try:
            for way in [signal.SIGKILL, signal.SIGSTOP, signal.SIGSEGV]:
                doomed = threads.submit(server.post, {"file": b64(ENDLESS)} | SHORT)
                [worker] = wait_for(lambda: [w for w in struggling(server.process.pid) if spun(w)])
                worker.send_signal(way)
                status, reply = doomed.result()
                assert (status, reply["error"]["code"]) == (400, "invalid_image")
                assert "crashed or hung" in reply["error"]["message"]
                psutil.wait_procs([worker], 20)
                assert not is_alive(worker)
        finally:
            done.set()
    assert [future.result() for future in others] == [{answer} for answer in alone]


def spun(worker):
    """On a loaded machine a quick file may lose its priority too, but not for this long."""
    before = worker.cpu_times().user
    time.sleep(0.5)
    return is_alive(worker) and worker.cpu_times().user > before


def test_a_busy_worker_dies_with_a_script_that_has_no_main_guard(tmp_path):
    (tmp_path / "slow.pdf").write_bytes(ENDLESS)
    (tmp_path / "script.py").write_text(
        f"import sys, time; sys.path.insert(0, {str(ROOT)!r}); print('ran', flush=True)\n"
        "from vlscore.media.workers.pool import Pool\n"
        "channel = (pool := Pool()).take().channel\n"
        "job = dict(job='render', param='', max_pixels=1, targets=[[1, [999, 999]]], exact=True)\n"
        "channel.send(job, open('slow.pdf', 'rb').read()); channel.receive()\n"
        "print('begun', flush=True); time.sleep(60)"
    )
    with subprocess.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE
    ) as run:
        assert [run.stdout.readline() for _ in range(2)] == [b"ran\n", b"begun\n"]
        [worker] = workers_under(run.pid)
        worker.suspend()
        run.kill()
    wait_for(lambda: not is_alive(worker), 10)


def test_a_suspended_process_is_not_a_stalled_engine(monkeypatch):
    """Ctrl-Z stops the engine and the watchdog alike, but not the clock."""
    polls, closed = iter([False, True, True, False, True]), []
    engine = SimpleNamespace(
        is_healthy=lambda _: next(polls, False),
        thread=threading.current_thread(),
        is_shut_down=False,
    )
    settings = Settings(stall_seconds=0.01)
    service = SimpleNamespace(
        engine=engine, settings=settings, close=lambda: closed.append([*polls])
    )
    monkeypatch.setattr(watchdog, "_POLL_SECONDS", 0.005)
    watchdog._watch(service, exit_process=False)
    assert closed == [[]], "it gave up only on a lasting silence"
