"""The playground's page, as a person uses it."""

from pathlib import Path

from playwright.sync_api import expect

_DRAG = """(target, [name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


class Tab:
    def __init__(self, page, url):
        self.page, self.fetched = page, []
        page.on("request", lambda request: self.fetched.append(request.url))
        page.goto(url)
        self.status, self.details = page.locator("#status"), page.locator("#details")
        self.answer, self.boxes = page.locator("#answer textarea"), page.locator("#sheet .box")

    def drop(self, name, data):
        if (remove := self.page.get_by_role("button", name="Remove", exact=True)).count():
            remove.click()
            expect(self.status).to_contain_text("Drop a file")
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
        self.page.locator("input[type=file]").set_input_files(file)
        expect(self.page.locator("#name, #status").filter(has_text=name)).to_be_visible()

    def drag(self, name, data, target):
        self.page.locator(target).evaluate(_DRAG, [name, list(data)])
        expect(self.page.locator("#name")).to_have_text(name)

    def choose(self, job, **typed):
        self.page.get_by_role("tab", name=job).click()
        for label, text in typed.items():
            self.page.get_by_role("textbox", name=label).fill(text)

    def run(self, ending="Done"):
        """Press Run, and wait for a new status that holds these words."""
        self.status.locator("p").evaluate("line => line.textContent = ''")
        self.page.get_by_role("button", name="Run").click()
        expect(self.status).to_contain_text(ending)

    def stop(self, ending):
        self.page.get_by_role("button", name="Stop").click()
        expect(self.status).to_contain_text(ending)

    def rows(self):
        return [row.split("\t") for row in self.details.locator("tr").all_inner_texts()[1:]]

    def downloads(self):
        return [link.get_attribute("download") for link in self.page.locator("a.download").all()]

    def download(self, name):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=f"Download {name}").click()
        assert started.value.suggested_filename == name
        return Path(started.value.path()).read_text()
