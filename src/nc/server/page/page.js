// Choosing languages, and keeping the translation in step with the text.
import { json, persistently } from "./api.js";
import { $, counted, element } from "./dom.js";
import { offerFiles } from "./files.js";
import { linesOf, showDetails, showSource, showTranslation } from "./findings.js";

const SURE = 30; // percent, of a detected language
const [box, from, into] = ["#source", "#source-language", "#target-language"].map((one) => $(one));
const saved = JSON.parse(sessionStorage.getItem("translator") ?? "{}");
const chosen = () => ({ source: from.value, target: into.value });
const save = () => sessionStorage.setItem("translator", JSON.stringify({ ...saved, text: box.value }));
let timer, running, current; // `current` is the answer for the text as it is now

box.value ||= saved.text ?? "";
showSource(box.value);
box.addEventListener("input", () => {
  showSource(box.value);
  save();
});

const [languages, settings] = await persistently(() => Promise.all([json("languages"), json("frontend/settings")]));
const byCode = Object.fromEntries(languages.map((one) => [one.code, one]));

function offer(select, choices, wanted) {
  select.replaceChildren(...choices.map(({ code, name }) => element("option", { value: code }, name)));
  select.value = choices.some(({ code }) => code === wanted) ? wanted : choices[0].code;
}

function choose(source, target) {
  const sources = languages.filter(({ targets }) => targets.length);
  offer(from, sources[1] ? [...sources, { code: "auto", name: "Any language" }] : sources, source);
  const reaching = from.value === "auto" ? sources : [byCode[from.value]];
  offer(into, languages.filter(({ code }) => reaching.some(({ targets }) => targets.includes(code))), target);
  Object.assign(saved, chosen());
  save();
  changed(0);
}

const sourceCode = () => current?.detectedLanguage?.language ?? from.value;

function showControls() {
  $("#copy").disabled = !current?.translatedText;
  $("#swap").disabled = !byCode[into.value].targets.includes(sourceCode());
  box.lang = byCode[sourceCode()] ? sourceCode() : "";
}

/** From now on, the old translation is plainly not the present one. */
function changed(pause = settings.frontendTimeout) {
  running?.abort();
  clearTimeout(timer);
  const [text, size] = [box.value, [...box.value].length];
  const limits = [[size, settings.charLimit, "character"], [text.split("\n").length, settings.lineLimit, "line"]];
  const [, most, unit] = limits.find(([own, limit]) => own > limit) ?? [];
  const isDue = Boolean(text.trim() && !most);
  current = undefined;
  $("#count").textContent = `${size.toLocaleString("en")} of ${counted(settings.charLimit, "character")}`;
  $("#count").classList.toggle("over", size > settings.charLimit);
  $("#error").textContent = most ? `The text has over ${counted(most, unit)}. Shorten it, or send it as a file.` : "";
  $("#status").textContent = isDue ? "Translating…" : "";
  show(isDue ? $("#translation").textContent : "", [], isDue);
  if (isDue) timer = setTimeout(translate, pause);
}

function show(text, lines, isStale) {
  showSource(box.value, lines);
  showTranslation(text, lines);
  showDetails(lines, settings.suggestions && correct);
  $("#translation").classList.toggle("stale", isStale);
  $("#translation").ariaBusy = isStale;
  $("#spoken").textContent = isStale ? "" : text.slice(0, 500);
  showControls();
}

async function translate() {
  running?.abort();
  const { signal } = (running = new AbortController());
  const fields = { q: box.value, ...chosen(), explain: true };
  try {
    const answer = await persistently(() => json("translate", fields, signal), signal);
    signal.throwIfAborted();
    current = answer;
    const lines = linesOf(fields.q, answer);
    const doubts = lines.flatMap((line) => line.doubtful).length;
    $("#translation").lang = $("#spoken").lang = fields.target;
    $("#error").textContent = "";
    $("#status").textContent = detectionOf(answer) + (doubts ? `${counted(doubts, "doubtful sentence")}.` : "");
    show(answer.translatedText, lines, false);
  } catch (error) {
    if (signal.aborted) return;
    $("#error").textContent = error.message;
    $("#status").textContent = "";
    show("", [], false);
  }
}

async function correct(line, text) {
  await json("suggest", { q: line.source, s: text, source: sourceCode(), target: into.value });
  await translate();
}

function detectionOf({ detectedLanguage: detected }) {
  if (!detected) return "";
  const { name } = byCode[detected.language];
  if (detected.language === into.value) return `This is in ${name} already. `;
  return detected.confidence < SURE ? `The language is unclear, so it was taken for ${name}. ` : `From ${name}. `;
}

/** As if it were typed, so that it can be undone. */
function replaceText(text) {
  box.focus();
  box.select();
  document.execCommand(text ? "insertText" : "delete", false, text);
}

async function copy() {
  try {
    await navigator.clipboard.writeText(current.translatedText);
  } catch {
    // A page that is served without TLS has no clipboard.
    getSelection().selectAllChildren($("#translation"));
    document.execCommand("copy");
  }
  $("#status").textContent = "Copied.";
}

$("#key").hidden = !settings.keyRequired;
for (const input of [box, $("#key input")]) input.addEventListener("input", () => changed());
for (const select of [from, into]) select.addEventListener("change", () => choose(from.value, into.value));
$("#copy").addEventListener("click", copy);
$("#clear").addEventListener("click", () => replaceText(""));
$("#swap").addEventListener("click", () => {
  const [source, target] = [into.value, sourceCode()];
  if (current) replaceText(current.translatedText);
  $("#translation").textContent = "";
  choose(source, target);
  $("#swap").focus();
});
offerFiles(settings, chosen);
choose(saved.source ?? settings.language.source.code, saved.target ?? settings.language.target.code);
