// What all the scripts use. data.py describes the data.

const data = JSON.parse(document.getElementById("data").textContent);
const conditions = new Map(Object.entries(data.conditions));

/** Text among the children stays text: nothing on this page is parsed as HTML. */
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const fromBase64 = (text) => new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);

/** As a Response, which gives the content as JSON or as a blob. */
const unpacked = (text) => new Response(fromBase64(text).stream().pipeThrough(new DecompressionStream("gzip")));

/** "lr=0.1" as ["lr", "0.1"]. */
function nameAndValue(setting) {
  const place = setting.indexOf("=");
  return [setting.slice(0, place), setting.slice(place + 1)];
}

/** What "#CONDITION" or "#CONDITION/SEED" names. Any other address has no condition. */
function addressed(hash) {
  const [id, seed] = hash.slice(1).split("/");
  return { id, seed, condition: conditions.get(id) };
}
