// What every page has: tips for elements with `data-tip`, copy buttons, and folded lists that open for printing.
const tip = document.getElementById("tip");

/** Show the tip of one part of a chart, or of none. */
function pointAt(part) {
  document.querySelector(".pointed")?.classList.remove("pointed");
  tip.hidden = !part;
  if (!part) return;
  part.classList.add("pointed");
  tip.textContent = part.dataset.tip;
  const box = part.getBoundingClientRect();
  const left = box.left + (box.width - tip.offsetWidth) / 2;
  const top = Math.max(4, box.top - tip.offsetHeight - 8);
  tip.style.left = `${Math.max(8, Math.min(left, document.documentElement.clientWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${scrollY + top}px`;
}

document.addEventListener("pointerover", (event) => pointAt(event.target.closest("[data-tip]")));
document.addEventListener("keydown", (event) => event.key === "Escape" && pointAt(null));

document.addEventListener("click", (event) => {
  const button = event.target.closest(".copy");
  if (button) {
    const code = button.parentElement.querySelector("code");
    getSelection().selectAllChildren(code);
    const say = (text) => {
      button.textContent = text;
      setTimeout(() => (button.textContent = "Copy"), 1500);
    };
    (navigator.clipboard?.writeText(code.textContent) ?? Promise.reject()).then(() => say("Copied"), () => say("Selected"));
  }
});

const whole = () => document.querySelectorAll("details.rest:not([open])");
let openedForPrint = [];
addEventListener("beforeprint", () => (openedForPrint = [...whole()]).forEach((fold) => (fold.open = true)));
addEventListener("afterprint", () => openedForPrint.forEach((fold) => (fold.open = false)));
