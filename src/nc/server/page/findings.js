// Showing what is doubtful in a translation, and why each line won.
import { $, element, marked } from "./dom.js";

const MODELS = {
  direct: "Likely translation",
  channel: "Accounts for your text",
  lm: "Reads well",
  r2l: "Likely when read backwards",
  memory: "Agrees with the memory",
};

const drafts = new Map(); // corrections that are typed and not yet saved, by their source

/** Each line that has text, with its number, its place, and the server's explanation of it. */
export function linesOf(source, { translatedText, explanations = [] }) {
  const [sources, targets] = [source, translatedText].map((text) => text.split("\n"));
  const left = [...explanations];
  let [sourceStart, start] = [0, 0];
  const lines = sources.map((own, row) => {
    const text = targets[row] ?? "";
    const isNext = left[0]?.text.trim() === text.trim(); // a line that was left as it is has none
    const line = { ...(isNext && left.shift()), number: row + 1, source: own, text, sourceStart, start };
    [sourceStart, start] = [sourceStart + own.length + 1, start + text.length + 1];
    return line;
  });
  return lines.filter((line) => line.shares);
}

/** Where the pieces are in a line that starts at `offset`. They come in order. */
function placesOf(pieces, line, offset) {
  let position = 0;
  return pieces.flatMap((piece) => {
    const escaped = piece.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    const whole = new RegExp(`(?<!\\p{L})${escaped}(?!\\p{L})`, "u");
    const found = line.slice(position).search(whole);
    const start = found < 0 ? line.indexOf(piece, position) : position + found;
    return start < 0 || !piece ? [] : [[offset + start, offset + (position = start + piece.length)]];
  });
}

const lostWords = (line) => line.unaccounted.map(([word]) => word);

export function showSource(text, lines = []) {
  const places = lines.flatMap((line) => placesOf(lostWords(line), line.source, line.sourceStart));
  $("#marks").replaceChildren(...marked(`${text}\n`, places, "unaccounted", ""));
}

export function showTranslation(text, lines) {
  const places = lines.flatMap((line) => placesOf(line.doubtful, line.text, line.start));
  $("#translation").replaceChildren(...marked(text, places, "doubtful", "Doubtful"));
  const notes = lines.flatMap((line) => {
    const open = () => ($("#details").open = true);
    const where = () => element("a", { href: `#line-${line.number}`, onclick: open }, `Line ${line.number}`);
    const mark = (className, own) => element("mark", { className, dir: "auto" }, own);
    const lost = lostWords(line).flatMap((word) => [", ", mark("unaccounted", word)]);
    return [
      ...line.doubtful.map((one) => element("li", {}, where(), " is doubtful in: ", mark("doubtful", one))),
      ...(lost.length ? [element("li", {}, where(), " may not account for: ", ...lost.slice(1))] : []),
    ];
  });
  $("#doubts ul").replaceChildren(...notes);
  $("#doubts").hidden = !notes.length;
}

/** `correct` stores a line's new text and translates again, if the server keeps corrections. */
export function showDetails(lines, correct) {
  $("#details").hidden = !lines.length;
  $("#details summary").textContent = correct ? "Correct a line, or see why it won" : "Why this translation?";
  for (const source of drafts.keys()) if (!$("#source").value.includes(source)) drafts.delete(source);
  $("#lines").replaceChildren(...lines.map((line) => detailsOf(line, correct)));
}

function detailsOf(line, correct) {
  const view = $("#line").content.firstElementChild.cloneNode(true);
  Object.assign(view, { value: line.number, id: `line-${line.number}` });
  $(".source", view).textContent = line.source;
  $(".chosen", view).textContent = line.text;
  const isScored = Object.values(line.shares).some(Boolean);
  const reason = line.direct_choice_lost_because;
  const rival = reason ? `was “${line.direct_choice}”, and lost because ${reason}` : "was the same";
  const sureness = `Confidence: ${Math.round(100 * line.confidence)}%.`;
  $(".rival", view).textContent = isScored
    ? `${sureness} The first guess, by one model alone, ${rival}.`
    : "No model was needed: it is a stored translation, or has no words.";
  $("table", view).hidden = !isScored;
  for (const [name, share] of Object.entries(line.shares).filter(([, share]) => share)) {
    const cells = [share, line.direct_choice_shares[name]].map((one) => element("td", {}, one.toFixed(2)));
    $("tbody", view).append(element("tr", {}, element("th", { scope: "row" }, MODELS[name] ?? name), ...cells));
  }
  const [form, box] = [$("form", view), $("textarea", view)];
  [form.hidden, box.value] = [!correct, drafts.get(line.source) ?? line.text.trim()];
  box.addEventListener("input", () => drafts.set(line.source, box.value));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await correct(line, box.value.replace(/\s*\n\s*/g, " "));
    } catch (error) {
      $("[role=status]", form).textContent = `Not saved. ${error.message}`;
      return;
    }
    // The list is a new one by now.
    const fresh = $(`#line-${line.number} form`) ?? form;
    $("button", fresh).focus();
    $("[role=status]", fresh).textContent = "Saved.";
  });
  return view;
}
