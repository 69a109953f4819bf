// The overview's live figures. The server gives running totals, and the history is kept here.

const POLL_MS = 1000;
const WINDOW_S = 60;

const charts = document.getElementById("charts");
const unreachable = document.getElementById("unreachable");
const format = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;

const measures = {
  turns: (now, before) => (now.turns - before.turns) / (now.at - before.at),
  depth: (now) => now.messages + now.tasks,
  sync: (now, before) => (1000 * (now.sync_s - before.sync_s)) / (now.commits - before.commits || 1),
};

let samples = [];

function draw(figure) {
  const measure = measures[figure.dataset.chart];
  const end = samples.at(-1).at;
  const xs = samples.slice(1).map(({ at }) => 100 - (100 * (end - at)) / WINDOW_S);
  const values = samples.slice(1).map((sample, index) => measure(sample, samples[index]));
  const peak = Math.max(...values);
  const line = values.map((value, index) => `${xs[index]},${100 - (100 * value) / (peak || 1)}`);
  figure.querySelector("polyline").setAttribute("points", line.join(" "));
  figure.querySelector("polygon").setAttribute("points", `${xs[0]},100 ${line.join(" ")} 100,100`);
  figure.querySelector("strong").textContent = format(values.at(-1));
  figure.querySelector(".peak").textContent = format(peak);
}

async function update() {
  const response = await fetch(charts.dataset.source);
  // The sign-in form and the banner are the server's to render.
  if (response.status === 401) return location.reload();
  const sample = await response.json();
  if (sample.health !== charts.dataset.health) return location.reload();
  for (const figure of document.querySelectorAll("[data-live]")) {
    figure.textContent = format(sample[figure.dataset.live]);
  }
  samples = [...samples.filter(({ at }) => at < sample.at && at > sample.at - WINDOW_S), sample];
  if (samples.length > 1) charts.querySelectorAll("[data-chart]").forEach(draw);
}

async function poll() {
  try {
    if (!document.hidden) await update();
    unreachable.hidden = true;
  } catch {
    unreachable.hidden = false;
  }
  setTimeout(poll, POLL_MS);
}

charts.hidden = false;
poll();
