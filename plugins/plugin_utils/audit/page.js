// Filters the list of hosts. Without scripts the page is whole, only longer.
const FIRST = 30;
const hosts = [...document.querySelectorAll(".host")];
const filter = document.getElementById("filter");
const [search, verdict, count, all] = filter.children;
let texts;

function show(limit) {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length) texts ??= hosts.map((host) => host.textContent.toLowerCase());
  let matches = 0;
  hosts.forEach((host, index) => {
    const fits = [host.dataset.verdict, ""].includes(verdict.value) && words.every((word) => texts[index].includes(word));
    host.hidden = !fits || ++matches > limit;
  });
  all.hidden = matches <= limit;
  count.value = `${all.hidden ? "" : `the first ${limit} of `}${matches.toLocaleString("en")} matching`;
}

function reveal(hash) {
  const host = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (host?.matches(".host")) {
    host.hidden = false;
    host.open = true;
    host.scrollIntoView();
  }
}

filter.hidden = false;
filter.addEventListener("input", () => show(FIRST));
all.addEventListener("click", () => show(Infinity));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link?.dataset.verdict) {
    [search.value, verdict.value] = ["", link.dataset.verdict];
    show(FIRST);
  } else if (link) {
    reveal(link.hash);
  }
});
addEventListener("hashchange", () => reveal(location.hash));
show(FIRST);
reveal(location.hash);
