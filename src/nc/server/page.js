// Whatever a user or a model wrote goes into the page as text, and never as markup.
const $ = (selector, parent = document) => parent.querySelector(selector);
const MODELS = { direct: "direct model", channel: "channel model", lm: "language model" };
const PAUSE = 250; // milliseconds without typing

const [source, target] = await (await fetch("languages")).json();
$("#source-language").textContent = source.name;
$("#target-language").textContent = target.name;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function shareRow(name, chosen, plain) {
  const row = element("tr", "");
  const cell = (own, other) => element("td", own.toFixed(2), own > other + 0.005 ? "better" : "");
  row.append(element("th", name), cell(chosen, plain), cell(plain, chosen));
  return row;
}

function explanation({ text, shares, direct_choice, direct_choice_shares, ...more }) {
  const { unaccounted, direct_choice_lost_because: reason } = more;
  const view = $("#explanation").content.cloneNode(true);
  const sum = (values) => Object.values(values).reduce((a, b) => a + b, 0);
  const retried = more.second_tries.length ? ` (A second try won: ${more.second_tries.join("; ")}.)` : "";
  $(".chosen", view).textContent = text + retried;
  $(".plain", view).textContent = reason ? `${direct_choice} (It lost because ${reason}.)` : "The same.";
  $(".unaccounted", view).append(
    ...(unaccounted.length ? unaccounted.map(([word]) => element("mark", word)) : ["None."]),
  );
  $("table", view).append(
    ...Object.keys(shares).map((name) =>
      shareRow(MODELS[name] ?? name, shares[name], direct_choice_shares[name]),
    ),
    shareRow("score", sum(shares), sum(direct_choice_shares)),
  );
  return view;
}

function show({ translatedText = "", confidence = 0, explanations = [], error = "" }) {
  $("#translation").textContent = translatedText;
  $("#error").textContent = error;
  $("#confidence").hidden = !translatedText.trim();
  $("#confidence meter").value = confidence;
  $("#confidence span").textContent = confidence.toFixed(2) + (confidence < 0.5 ? ", doubtful" : "");
  $("#confidence span").className = confidence < 0.5 ? "doubtful" : "";
  $("#explanations").replaceChildren(...explanations.map(explanation));
}

let timer, latest;

async function translate() {
  latest?.abort();
  const { signal } = (latest = new AbortController());
  const fields = { q: $("#source").value, source: source.code, target: target.code, explain: true };
  try {
    const response = await fetch("translate", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...fields, api_key: $("#key input").value }),
      signal,
    });
    if (response.status === 403) $("#key").hidden = false;
    show(await response.json());
  } catch {
    if (!signal.aborted) show({ error: "The server does not answer." });
  }
}

document.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(translate, PAUSE);
});
if ($("#source").value) translate();
