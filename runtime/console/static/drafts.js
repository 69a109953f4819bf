// Keeps what is typed in the editor: warns before it is left, and carries it over a sign-in.
// A posted draft stays in this tab's storage until the next screen shows what became of it.

const KEY = "perdure-draft";
const FIELDS = ["project", "path", "content", "aside"];

const editor = document.querySelector("form[data-editor]");
const refused = document.querySelector("textarea[data-refused]");

function keep(draft) {
  try {
    if (draft) sessionStorage.setItem(KEY, JSON.stringify(draft));
    else sessionStorage.removeItem(KEY);
  } catch {
    // Storage is off or full. The server's reply still holds the text.
  }
}

function kept() {
  try {
    return JSON.parse(sessionStorage.getItem(KEY));
  } catch {
    return null;
  }
}

function fields() {
  return FIELDS.map((name) => editor.elements[name]).filter(Boolean);
}

function watch() {
  let posting = false;
  editor.addEventListener("submit", () => {
    posting = true;
    const values = Object.fromEntries(fields().map((field) => [field.name, field.value]));
    keep({ stage: "posted", address: editor.dataset.editor, values });
  });
  editor.addEventListener("input", () => (posting = false));
  addEventListener("pageshow", () => (posting = false));
  addEventListener("beforeunload", (event) => {
    const { content } = editor.elements;
    const unsaved = "unsaved" in editor.dataset || content.value !== content.defaultValue;
    if (unsaved && !posting) event.preventDefault();
  });
}

function restore({ values }) {
  for (const field of fields()) field.value = values[field.name] ?? field.value;
  editor.elements.aside.closest("label").hidden = !values.aside;
  editor.dataset.unsaved = "";
  note("Here is your text again. It is not saved yet.");
}

// For a new sign-in that may not edit the page.
function showOnly({ values }) {
  const label = document.createElement("label");
  const text = document.createElement("textarea");
  const value = [values.content, values.aside].filter(Boolean).join("\n\n");
  label.append("Your text, which is not saved", Object.assign(text, { value, rows: 10, readOnly: true }));
  document.querySelector("main").append(label);
}

function note(textContent) {
  const paragraph = Object.assign(document.createElement("p"), { className: "note warn", textContent });
  paragraph.setAttribute("role", "status");
  editor.before(paragraph);
}

function follow(draft) {
  const signedIn = "signedIn" in document.body.dataset;
  const waits = draft.stage !== "posted" || refused;
  if (!waits) return keep(null);
  if (!signedIn) {
    keep({ ...draft, stage: "refused" });
    document.querySelector("form[target]")?.removeAttribute("target");
  } else if (draft.stage === "returning") {
    (editor ? restore : showOnly)(draft);
    keep(null);
  } else {
    keep({ ...draft, stage: "returning" });
    location.replace(draft.address);
  }
}

if (editor) watch();
const draft = kept();
if (draft) follow(draft);
