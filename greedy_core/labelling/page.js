// The labelling page. Users' text reaches it only through textContent, so it stays text.
"use strict";

const part = (id) => document.getElementById(id);
const job = JSON.parse(part("job").textContent);
const kind = job.question.kind;
const KEYS = "1234567890qwertyuiopasdfghjklzxcvbnm";
const NONE = "none";
const LONG_TEXT = 30; // characters

// `history` holds a row's place and its former label, for each step that can be undone.
const state = recall() ?? { at: 0, labels: job.cards.map(() => ""), choices: job.question.choices, history: [] };
let ticked = new Set(); // the tags of the row that is shown

function recall() {
  try {
    return JSON.parse(localStorage.getItem(job.memory));
  } catch {
    return null;
  }
}

function remember() {
  try {
    localStorage.setItem(job.memory, JSON.stringify(state));
  } catch {
    part("help").textContent = "This browser keeps nothing across a reload, so save before you leave.";
  }
}

function element(tag, text, ...children) {
  const made = document.createElement(tag);
  made.append(...children, text);
  return made;
}

const suggestion = () => job.cards[state.at]?.cells.suggested ?? "";
const tagsIn = (label) => label.split("|").filter((tag) => tag && tag !== NONE);

// A label that is one digit or letter is its own key. The others take the free keys in turn.
function keyOf(choice) {
  const isOwnKey = (name) => name.length === 1 && KEYS.includes(name);
  if (isOwnKey(choice)) return choice;
  const free = [...KEYS].filter((key) => !state.choices.includes(key));
  return free[state.choices.filter((name) => !isOwnKey(name)).indexOf(choice)];
}

function goTo(place) {
  state.at = Math.max(0, Math.min(place, job.cards.length));
  ticked = new Set(tagsIn(state.labels[state.at] || suggestion()));
  part("typed").value = kind === "number" ? (state.labels[state.at] ?? "") : "";
  remember();
  showCard(job.cards[state.at]);
  showChoices();
  if (kind === "number" || !state.choices.length) part("typed").focus();
}

function showCard(card) {
  const done = state.labels.filter(Boolean).length;
  part("count").textContent = `${done} of ${job.cards.length} labelled`;
  Object.assign(part("progress"), { max: job.cards.length, value: done });
  part("caption").textContent = card ? `${state.at + 1}. ${card.caption}` : "";
  part("end").hidden = Boolean(card);
  for (const id of ["choices", "form", "skip"]) part(id).hidden = !card;
  for (const id of ["image", "sound"]) {
    part(id).hidden = !card?.[id];
    if (card?.[id]) part(id).src = card[id];
  }
  if (card?.sound) part("sound").play().catch(() => {}); // a browser stays silent until the first key or click
  else part("sound").pause();

  const legend = (card?.legend ?? []).map(([name, colour]) => {
    const dot = element("i", "");
    dot.style.background = colour;
    return element("span", name, dot);
  });
  part("legend").replaceChildren(...legend);
  const fields = (card?.fields ?? []).map(([name, text]) => {
    const field = element("div", "", element("dt", name), element("dd", text || "—"));
    field.classList.toggle("long", text.length > LONG_TEXT || card.fields.length === 1);
    return field;
  });
  part("fields").replaceChildren(...fields);
}

// The choices that hold what has been typed, with an exact match first.
function matching() {
  const typed = part("typed").value.trim().toLowerCase();
  const isExact = (choice) => choice.toLowerCase() === typed;
  const found = state.choices.filter((choice) => choice.toLowerCase().includes(typed));
  return found.sort((first, second) => isExact(second) - isExact(first));
}

function showChoices() {
  const buttons = matching().map((choice) => {
    const key = keyOf(choice);
    const button = element("button", choice, ...(key ? [element("kbd", key)] : []));
    button.setAttribute("aria-pressed", kind === "tags" ? ticked.has(choice) : state.labels[state.at] === choice);
    button.classList.toggle("suggested", tagsIn(suggestion()).includes(choice));
    button.onclick = () => choose(choice);
    return button;
  });
  part("choices").replaceChildren(...buttons);
  part("choices").classList.toggle("many", state.choices.length > 12);
  const accepted = kind === "tags" ? [...ticked].join(", ") || "no tag" : suggestion();
  part("accept").lastChild.textContent = `Accept ${accepted}`;
  part("accept").hidden = !accepted || state.at === job.cards.length;
}

function answer(label) {
  if (state.at === job.cards.length) return;
  state.history.push([state.at, state.labels[state.at]]);
  state.labels[state.at] = label;
  goTo(state.at + 1);
}

function choose(choice) {
  if (kind !== "tags") return answer(choice);
  if (!ticked.delete(choice)) ticked.add(choice);
  part("typed").value = "";
  showChoices();
}

function accept() {
  if (kind === "tags") answer([...ticked].join("|") || NONE);
  else if (suggestion()) answer(suggestion());
}

function undo() {
  if (!state.history.length) return;
  const [place, label] = state.history.pop();
  state.labels[place] = label;
  goTo(place);
}

// Enter takes the first choice that holds the typed text. The button, or Shift+Enter, makes it a choice of its own.
function submit(asNew) {
  const typed = part("typed").value.trim();
  if (!typed) return accept();
  if (kind === "number") {
    if (Number.isFinite(Number(typed))) answer(typed);
    return;
  }
  const first = matching()[0];
  const isKnown = first && (!asNew || first.toLowerCase() === typed.toLowerCase());
  if (!isKnown) state.choices = [...state.choices, typed];
  part("typed").blur();
  choose(isKnown ? first : typed);
}

// A spreadsheet would run =1+1 as a formula, but shows '=1+1 as text.
function csvCell(text) {
  const isFormula = /^\s*[-+=@]./s.test(text) && !Number.isFinite(Number(text));
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function save() {
  const lines = job.cards.map((card, place) => [...job.columns.map((name) => card.cells[name]), state.labels[place]]);
  const text = [[...job.columns, "label"], ...lines].map((line) => line.map(csvCell).join(",")).join("\n");
  const address = URL.createObjectURL(new Blob(["\ufeff", text, "\n"], { type: "text/csv" }));
  Object.assign(element("a", ""), { href: address, download: job.savedAs }).click();
}

const skip = () => answer(state.labels[state.at]);
const COMMANDS = new Map([
  ["Enter", accept],
  [" ", skip],
  ["Backspace", undo],
  ["ArrowLeft", () => goTo(state.at - 1)],
  ["ArrowRight", () => goTo(state.at + 1)],
  ["/", () => part("typed").focus()],
]);

function commandFor(event) {
  if (event.ctrlKey || event.metaKey) return event.key === "s" && save;
  if (event.altKey || event.isComposing) return null;
  if (event.target === part("typed")) {
    if (event.key === "Enter") return () => submit(event.shiftKey);
    if (event.key === "Escape") return () => part("typed").blur();
    if (part("typed").value || ![" ", "Backspace"].includes(event.key) || event.repeat) return null;
  }
  if (event.target.tagName === "BUTTON" && ["Enter", " "].includes(event.key)) return null; // reached with Tab
  const choice = state.choices.find((name) => keyOf(name) === event.key.toLowerCase());
  return COMMANDS.get(event.key) ?? (choice && (() => choose(choice)));
}

document.addEventListener("keydown", (event) => {
  const command = commandFor(event);
  if (!command) return;
  event.preventDefault();
  command();
});
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
part("form").onsubmit = (event) => {
  event.preventDefault();
  submit(true);
};
part("image").onload = ({ target: image }) => {
  image.classList.toggle("small", image.naturalWidth < 128);
  image.classList.toggle("wide", image.naturalWidth > 2 * image.naturalHeight);
};
part("typed").oninput = showChoices;
part("typed").placeholder = kind === "number" ? "Type the value" : "Find or add a label";
part("add").textContent = kind === "number" ? "OK" : "Add";
for (const [id, command] of Object.entries({ save, accept, skip, undo })) part(id).onclick = command;
goTo(state.at);
