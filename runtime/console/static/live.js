// Keeps a screen up to date. The server renders it again, and what differs is put in its place.
//
// [data-live]    a region, known by its id, whose children are replaced if they have changed
// [data-stream]  an answer, which is written as its events come
// [data-left]    a time that counts down

const REFRESH_MS = 1000;
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
const FLOWING = ["text", "thinking"];

const main = document.querySelector("main");
const stale = document.getElementById("stale");
// Each child's markup as the server gave it, before anybody opened it or typed in it.
const served = new WeakMap();
const deadlines = new WeakMap();
const streams = new Map();

function adopt(child) {
  served.set(child, child.outerHTML);
  return child;
}

function replaceChanged(region, fresh) {
  const old = [...region.children];
  const children = [...fresh.children].map((child) => {
    const place = old.findIndex((each) => served.get(each) === child.outerHTML);
    return place < 0 ? adopt(child) : old.splice(place, 1)[0];
  });
  for (const child of old) child.remove();
  // What stays is not moved, which would take the focus from it.
  children.forEach((child, place) => {
    if (region.children[place] !== child) region.insertBefore(child, region.children[place] ?? null);
  });
}

function appendNew(region, fresh) {
  const ids = new Set([...fresh.children].map(({ id }) => id));
  for (const child of region.children) {
    const isOpen = ids.delete(child.id);
    child.classList.toggle("gone", !isOpen);
    child.querySelector(".open").hidden = !isOpen;
    child.querySelector(".closed").hidden = isOpen;
  }
  region.append(...[...fresh.children].filter(({ id }) => ids.has(id)));
}

function follow(element) {
  const source = new EventSource(element.dataset.stream);
  let pieces = null;

  function write({ style, text }) {
    const className = `piece-${style}`;
    if (!(FLOWING.includes(style) && element.lastElementChild?.className === className)) {
      element.append(Object.assign(document.createElement("p"), { className }));
    }
    element.lastElementChild.append(text);
  }

  function keepUpTo(seq) {
    pieces = (pieces ?? []).filter((piece) => piece.seq <= seq);
    element.replaceChildren();
    pieces.forEach(write);
  }

  function add({ data, lastEventId }) {
    // It reads from the start, and so takes the place of what the server has rendered.
    if (!pieces) keepUpTo(0);
    pieces.push({ ...JSON.parse(data), seq: Number(lastEventId) });
    write(pieces.at(-1));
  }

  source.addEventListener("data", add);
  source.addEventListener("waiting", add);
  source.addEventListener("retract", ({ data }) => keepUpTo(Number(data)));
  source.addEventListener("end", refreshSoon);
  return { element, source };
}

// A browser has few connections for all its tabs, so one that is hidden holds none.
function followStreams() {
  const wanted = document.hidden ? [] : [...document.querySelectorAll("[data-stream]")];
  for (const [address, { element, source }] of streams) {
    const place = wanted.find((each) => each.dataset.stream === address);
    if (!place || source.readyState === EventSource.CLOSED) {
      source.close();
      streams.delete(address);
    } else if (place !== element) {
      place.replaceWith(element);
    }
  }
  for (const element of wanted) {
    if (!streams.has(element.dataset.stream)) streams.set(element.dataset.stream, follow(element));
  }
}

function span(seconds) {
  const first = UNITS.findIndex(([size]) => seconds >= size);
  const counts = UNITS.map(([size, unit], n) => `${Math.floor((seconds % (UNITS[n - 1]?.[0] ?? Infinity)) / size)} ${unit}`);
  return counts.slice(first, first + 2).join(" ");
}

function countDown() {
  for (const time of document.querySelectorAll("[data-left]")) {
    if (!deadlines.has(time)) deadlines.set(time, Date.now() + 1000 * time.dataset.left);
    const seconds = Math.round((deadlines.get(time) - Date.now()) / 1000);
    time.textContent = seconds > 0 ? `${span(seconds)} left` : "due";
  }
}

// Gives what is wrong, if anything is.
async function refresh() {
  const response = await fetch(main.dataset.source, { headers: { "Perdure-Refresh": "1" } });
  if (response.status === 401) return "Your session has ended. Reload to sign in again.";
  if (response.status === 404) return "What this screen shows is gone.";
  if (!response.ok) throw new Error(response.statusText);
  const screen = new DOMParser().parseFromString(await response.text(), "text/html");
  main.dataset.source = screen.querySelector("main").dataset.source;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = screen.getElementById(region.id);
    if (fresh) (region.dataset.live === "append" ? appendNew : replaceChanged)(region, fresh);
  }
  dispatchEvent(new Event("refreshed"));
}

let timer = null;

function refreshSoon() {
  if (timer === null) return;
  clearTimeout(timer);
  tick();
}

async function tick() {
  timer = null;
  if (!document.hidden) {
    const problem = await refresh().catch(() => "The server is not answering. This is the last that it gave.");
    Object.assign(stale, { textContent: problem ?? "", hidden: !problem });
  }
  followStreams();
  countDown();
  timer = setTimeout(tick, REFRESH_MS);
}

document.querySelectorAll("[data-live] > *").forEach(adopt);
document.addEventListener("visibilitychange", refreshSoon);
followStreams();
countDown();
timer = setTimeout(tick, REFRESH_MS);
