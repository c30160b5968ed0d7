// The document's page, with a box around the value that is being reviewed.

const [sheet, paper, picture, box, caption] = ["sheet", "paper", "picture", "box", "caption"].map(
  (id) => document.getElementById(id),
);
const LEGIBLE = 12; // pixels of height for a line of print
let loaded = { url: null };
let latest = 0;

async function load(url) {
  const response = await fetch(url);
  if (!response.ok) return { fault: (await response.json()).message };
  const [width, height] = response.headers.get("Size").split(" ").map(Number);
  URL.revokeObjectURL(picture.src);
  return { width, height, src: URL.createObjectURL(await response.blob()) };
}

// `sides` is the value's box in the page's own units, if it has one.
export async function showPage(url, title, sides, whole) {
  const call = ++latest;
  if (loaded.url !== url) {
    loaded = { url, page: load(url) };
    picture.hidden = box.hidden = true;
  }
  const { fault, width, height, src } = await loaded.page;
  if (call !== latest) return;
  caption.textContent = fault ? `The page cannot be shown. ${fault}` : title;
  picture.hidden = Boolean(fault);
  box.hidden = Boolean(fault) || !sides;
  if (fault) return;
  if (picture.src !== src) picture.src = src;

  const across = sheet.clientWidth / width;
  let scale = whole ? Math.min(across, sheet.clientHeight / height) : across;
  if (sides && !whole) {
    const [left, top, right, bottom] = sides;
    const widest = (0.9 * sheet.clientWidth) / (right - left);
    scale = Math.max(across, Math.min(LEGIBLE / (bottom - top), widest, 3 * across));
  }
  Object.assign(paper.style, { width: `${width * scale}px`, height: `${height * scale}px` });
  if (!sides) return;
  const [left, top, right, bottom] = sides.map((side) => side * scale);
  const size = { width: `${right - left}px`, height: `${bottom - top}px` };
  Object.assign(box.style, { left: `${left}px`, top: `${top}px`, ...size });
  box.scrollIntoView({ block: "center", inline: "center" });
}
