// Light or dark: as the address says, or else as the viewer last chose, or else as the device is set.
// Not a module, so that it runs before the first paint.
{
  const KEY = "grandstand theme";
  const { dataset } = document.documentElement;
  const device = matchMedia("(prefers-color-scheme: light)");
  let chosen = new URLSearchParams(location.search).get("theme");
  const apply = () => (dataset.theme = chosen ?? (device.matches ? "light" : "dark"));
  const remember = (/** @type {() => void} */ useStorage) => {
    try {
      useStorage();
    } catch {
      // A browser may refuse storage.
    }
    apply();
  };

  remember(() => (chosen ??= localStorage.getItem(KEY)));
  device.onchange = apply;
  addEventListener("click", ({ target }) => {
    if (!(target instanceof Element && target.id === "theme")) return;
    remember(() => localStorage.setItem(KEY, (chosen = dataset.theme === "light" ? "dark" : "light")));
  });
}
