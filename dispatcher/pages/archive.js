// The files of an archive. The address holds the `folder`, a `filter`, or the number of an `entry`.

import { address, get, narrow, redraw, setting } from "./api.js";
import { empty, h, link, search, section, some, table } from "./dom.js";
import { bytes, count } from "./format.js";
import { MOST_BYTES, StoredFile } from "./log-fetch.js";
import { Viewer, viewerPlace } from "./log-viewer.js";
import { download } from "./log.js";

const shown = { rows: 200 };
let viewer;

const entryAddress = ({ id, name }, entry) => address(["api", "v1", "builds", id, "archives", name, "entries", entry.number]);
const pageAddress = ({ id, name }, query) => address(["builds", id, "archives", name], query);
const partsOf = (path) => path.split("/").filter((part) => part && part !== ".");
/** Control characters become their pictures, so that a name with a line break can be recognised. */
const visible = (name) => name.replace(/[\x00-\x1f]/g, (character) => String.fromCharCode(0x2400 + character.charCodeAt(0)));

/** An archive never changes, so it is listed once. */
export async function load(id, previous, [, name]) {
  let data = previous;
  if (!data) {
    const { entries, incomplete } = await get(["builds", id, "archives", name]);
    entries.forEach((entry) => (entry.parts = partsOf(entry.path)));
    data = { id, name, entries, incomplete, entry: entries.find((entry) => String(entry.number) === setting("entry")) };
    if (data.entry?.kind === "file") data.file = new StoredFile(entryAddress(data, data.entry), { refusesBinary: true });
  }
  data.file?.fetch();
  return data;
}

export const title = ({ entry }) => (entry ? visible(entry.parts.at(-1) ?? entry.path) : "Files of an archive");

/** What is directly in `folder`, with folders first. An archive need not have entries for its folders. */
function childrenOf(entries, folder) {
  const [folders, others] = [new Map(), []];
  for (const entry of entries) {
    const name = entry.parts[folder.length];
    if (name === undefined || folder.some((part, depth) => entry.parts[depth] !== part)) continue;
    if (entry.kind !== "folder" && entry.parts.length === folder.length + 1) {
      others.push({ ...entry, name });
      continue;
    }
    if (!folders.has(name)) folders.set(name, { name, kind: "folder", parts: [...folder, name], bytes: 0, files: 0 });
    folders.get(name).bytes += entry.bytes;
    folders.get(name).files += entry.kind === "file";
  }
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  return [[...folders.values()], others].flatMap((group) => group.sort((a, b) => compare(a.name, b.name)));
}

function matching(entries, folder, filter) {
  const words = filter.toLowerCase().split(/\s+/);
  const inside = entries.filter(({ kind, parts }) => kind !== "folder" && folder.every((part, depth) => parts[depth] === part));
  const named = inside.map((entry) => ({ ...entry, name: entry.parts.slice(folder.length).join("/") }));
  return named.filter(({ name }) => words.every((word) => name.toLowerCase().includes(word)));
}

function save(data, entry) {
  return h("a", { href: entryAddress(data, entry), download: true, "aria-label": `Download ${visible(entry.path)}` }, "Download");
}

function row(data, entry) {
  const name = visible(entry.name);
  if (entry.kind === "folder") {
    return [[link(pageAddress(data, { folder: entry.parts.join("/") }), `${name}/`), h("small", count(entry.files, "file"))], bytes(entry.bytes)];
  }
  if (entry.kind === "file") return [link(pageAddress(data, { entry: entry.number }), name), bytes(entry.bytes), h("div.actions", save(data, entry))];
  return [[name, h("small", entry.kind === "link" ? `A link to ${visible(entry.target ?? "")}, which is not followed` : "Not a file")]];
}

function trail(data, folder) {
  const step = (part, depth) => [" / ", link(pageAddress(data, { folder: folder.slice(0, depth + 1).join("/") }), visible(part))];
  return [link(pageAddress(data), "All files"), folder.map(step)];
}

function listing(data) {
  const [folder, filter] = [partsOf(setting("folder") ?? ""), setting("filter") ?? ""];
  if (data.listed?.filter !== filter) data.listed = { filter, all: filter ? matching(data.entries, folder, filter) : childrenOf(data.entries, folder) };
  const [entries, more] = some(data.listed.all, shown, "rows", redraw);
  const keys = entries.map((entry) => entry.number ?? `${entry.name}/`);
  const rows = entries.length ? table(["Name", "Size>", "File>"], entries.map((entry) => row(data, entry)), keys) : empty(filter ? "No file matches." : "There are no files here.");
  return section("files", trail(data, folder), search("Filter by name", filter, narrow("filter")), rows, more);
}

function content({ entry, file }) {
  if (!file) return empty("This is not a file, and links are not followed.");
  if (file.failure) return h("p.notice", { role: "alert" }, `This file cannot be shown: ${file.failure.message}.`);
  if (file.isBinary) return empty("This is not a text file, so it can only be downloaded.");
  if (!file.text) return empty("Loading…");
  const cut = file.isCut && h("p.notice", `This is the first ${bytes(MOST_BYTES)} of ${bytes(entry.bytes)}. The download has all of it.`);
  return file.text.bytes ? [cut, viewerPlace()] : empty("This file is empty.");
}

export function view(data) {
  const { id, name, entry, incomplete } = data;
  const controls = data.file && h("div.controls", bytes(entry.bytes), save(data, entry));
  return [
    h("h1", title(data)),
    h("p.subtitle", `${name} of build `, link(address(["builds", id]), id), " · ", download(id, name, "Download the archive")),
    incomplete && h("p.notice", `Files may be missing: ${incomplete}.`),
    setting("entry") && !entry && h("p.notice", "The archive has no such file."),
    entry ? section("file", trail(data, entry.parts.slice(0, -1)), controls, content(data)) : listing(data),
  ];
}

export function drawn({ file }) {
  if (file?.text) (viewer ??= new Viewer("The file")).show(file.text, { name: file.path });
}
