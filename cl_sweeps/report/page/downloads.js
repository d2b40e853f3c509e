// The buttons that save a table or a figure. The files are inside the page.

async function fileOf(button) {
  const name = button.dataset.file;
  if (!name.endsWith(".png")) return unpacked(data.files[name]).blob();
  return fromBase64(button.closest("figure").querySelector("img").src.split(",")[1]);
}

for (const button of document.querySelectorAll("[data-file]")) {
  button.addEventListener("click", async () => {
    // Without a type, a browser may take a table for plain text, and add ".txt" to its name.
    const file = new Blob([await fileOf(button)], { type: "application/octet-stream" });
    html("a", { href: URL.createObjectURL(file), download: button.dataset.file.replace("/", "-") }).click();
  });
}
