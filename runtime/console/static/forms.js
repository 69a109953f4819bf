// Small aids to forms, none of which a screen depends on.

const KEY = "perdure-press";
const DOUBLE_CLICK_MS = 400;
const SAME_SPOT_PX = 4;

// The second click of a double one may land on the next screen, where another row has moved up.
function repeatsLastPress({ screenX: x, screenY: y }) {
  try {
    const last = JSON.parse(sessionStorage.getItem(KEY));
    const isSoon = last && Date.now() - last.at < DOUBLE_CLICK_MS;
    if (isSoon && Math.hypot(x - last.x, y - last.y) <= SAME_SPOT_PX) return true;
    sessionStorage.setItem(KEY, JSON.stringify({ x, y, at: Date.now() }));
  } catch {
    // Storage is off, which leaves the browser's own count of clicks.
  }
  return false;
}

addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.matches("[data-back]")) return history.back();
  if (button?.form?.method !== "post" || !event.detail) return;
  if (event.detail > 1 || (button.closest(".list") && repeatsLastPress(event))) event.preventDefault();
});

addEventListener("keydown", (event) => {
  const sends = event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (sends && event.target.matches("[data-submits]")) event.target.form.requestSubmit();
});

for (const button of document.querySelectorAll("[data-back]")) button.hidden = history.length < 2;

for (const picker of document.querySelectorAll("[data-fills]")) {
  picker.closest("label").hidden = false;
  picker.addEventListener("change", async () => {
    const [file] = picker.files;
    if (!file) return;
    picker.form.elements[picker.dataset.fills].value = await file.text();
    picker.form.elements.file.value = file.name;
  });
}
