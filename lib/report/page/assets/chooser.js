// Turns the classes that are clicked into a firn_select command. Its file names come quoted.
function startChooser(chooser) {
  const boxes = all(document, ".pick input");
  const part = name => chooser.querySelector("." + name);
  const total = Number(chooser.dataset.particles);

  function update() {
    const chosen = boxes.filter(box => box.checked);
    const numbers = chosen.map(box => Number(box.value)).sort((a, b) => a - b);
    const count = chosen.reduce((sum, box) => sum + Number(box.dataset.particles), 0);
    for (const box of boxes) box.closest(".pick").classList.toggle("chosen", box.checked);
    part("choice").textContent = numbers.length ? "--classes " + numbers.join(",") : "--auto";
    part("summary").textContent = numbers.length
      ? `${numbers.length} ${numbers.length > 1 ? "classes" : "class"}, with ` +
        `${count.toLocaleString("en")} of ${total.toLocaleString("en")} particles ` +
        `(${((100 * count) / total).toFixed(1)}%)`
      : "Click the classes to keep, or let this command choose";
    part("copy").textContent = "Copy";
    chooser.classList.toggle("idle", !numbers.length);
    remember("classes", numbers);
  }

  function choose(rule) {
    for (const box of boxes) box.checked = rule(box);
    update();
  }

  for (const box of boxes)
    box.closest(".pick").onclick = event => {
      if (event.target !== box) box.checked = !box.checked;
      update();
    };
  part("none").onclick = () => choose(() => false);
  part("invert").onclick = () => choose(box => !box.checked);
  part("copy").onclick = () => {
    getSelection().selectAllChildren(chooser.querySelector("pre"));
    if (document.execCommand("copy")) part("copy").textContent = "Copied";
  };
  const earlier = recall("classes") || [];
  choose(box => earlier.includes(Number(box.value)));
}

all(document, ".chooser").forEach(startChooser);
