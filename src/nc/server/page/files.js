// Sending a file, and offering its translation.
import { Failure, apiKey, failure, request } from "./api.js";
import { $, counted, element } from "./dom.js";

const BROKEN_OFF = "The server was away or busy, so the file was not translated. Choose it again.";
let running;

/** `languages` gives the chosen source and target. */
export function offerFiles({ supportedFilesFormat: endings, fileLimit }, languages) {
  const limit = `${fileLimit / 1e6} MB`;
  $("#file").accept = endings.join();
  $("#file-kinds").textContent = `Up to ${limit}, ending in ${endings.join(" ")}`;
  $("#file-progress button").addEventListener("click", () => {
    running.abort();
    $("#file").focus();
  });
  $("#file").addEventListener("change", async ({ target }) => {
    const [file] = target.files;
    if (!file) return;
    running?.abort();
    const own = (running = new AbortController());
    $("#file-error").textContent = "";
    $("#file-result").textContent = `Translating ${file.name}…`;
    $("#file-progress").hidden = false;
    $("progress").removeAttribute("value");
    try {
      if (file.size > fileLimit) throw new Failure(`${file.name} is larger than ${limit}.`);
      await offer(await translated(file, languages(), own.signal));
    } catch (error) {
      if (own !== running) return;
      $("#file-result").textContent = own.signal.aborted ? "Cancelled." : "";
      const isRefused = error instanceof Failure && !error.mayPass;
      if (!own.signal.aborted) $("#file-error").textContent = isRefused ? error.message : BROKEN_OFF;
    }
    $("#file-progress").hidden = true;
    target.value = ""; // so that the same file can be chosen again
  });
}

async function translated(file, languages, signal) {
  const body = new FormData();
  const options = {
    encoding: $("#encoding").value,
    any_language: $("#any-language").checked,
    input_format: $("#wrapped").checked ? "paragraphs" : "",
  };
  for (const field of Object.entries({ ...languages, ...options, api_key: apiKey(), file })) body.append(...field);
  const headers = { Accept: "application/x-ndjson" };
  const response = await request("translate_file", { method: "POST", headers, body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (unread + chunk.value).split("\n");
    unread = lines.pop();
    for (const news of lines.map((line) => JSON.parse(line))) {
      if (news.error) throw failure(400, inThePagesWords(news.error));
      if (news.translatedFileUrl) return news;
      if (news.total) $("progress").value = news.done / news.total;
    }
  }
  throw new Failure(BROKEN_OFF);
}

function inThePagesWords(error) {
  const own = error.replace(/,? such as (--|`)encoding.*|give `any_language=`/, (advice) =>
    advice.includes("encoding") ? " under File options" : "say so under File options",
  );
  $("#file-options").open ||= own !== error;
  return own;
}

// The page holds the file itself, since the server soon deletes it.
async function offer({ translatedFileUrl: url, passages, doubtful }) {
  const content = await (await request(url.slice(url.lastIndexOf("/download_file/") + 1))).blob();
  const download = decodeURIComponent(url.split("/").pop());
  const link = element("a", { href: URL.createObjectURL(content), download }, `Download ${download}`);
  $("#file-result").replaceChildren(link, ` (${counted(passages, "passage")}, ${doubtful} doubtful)`);
}
