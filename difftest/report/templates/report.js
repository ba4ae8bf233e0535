for (const form of document.querySelectorAll("form.filters")) {
  const items = [...document.querySelectorAll(form.dataset.for)];
  const apply = () => {
    const { text, ...exact } = Object.fromEntries(new FormData(form));
    const words = text.toLowerCase().split(/\s+/);
    for (const item of items) {
      item.hidden = !(
        words.every((word) => item.dataset.text.toLowerCase().includes(word)) &&
        Object.entries(exact).every(([name, value]) => !value || item.dataset[name] === value)
      );
    }
    form.querySelector("output").value = `${items.filter((item) => !item.hidden).length} of ${items.length}`;
  };
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  apply();
}

for (const button of document.querySelectorAll(".script button")) {
  button.addEventListener("click", async () => {
    const script = button.nextElementSibling;
    try {
      await navigator.clipboard.writeText(script.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(script); // a page served over plain HTTP has no clipboard
    }
  });
}

// report.html#ID is a link to one finding.
function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches(".finding")) {
    target.hidden = false;
    target.open = true;
    target.scrollIntoView();
  }
}
addEventListener("hashchange", reveal);
reveal();
