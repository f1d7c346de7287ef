// Reports what is typed into a password field, by whatever means, before the app's scripts hear of it.
(passwordFields, report) => {
  const typed = (event) => {
    const [field] = event.composedPath();
    if (!field.matches?.(passwordFields)) return;
    const { value } = field;
    // To hide `admin` on a site whose every address has that word would give it away, and break the links.
    const around = () => {
      const links = [...document.links].map((link) => link.href);
      return [location.href, document.title, document.body.innerText, field.type, field.id, field.name, ...links].join();
    };
    const isFamiliar = /^\p{L}+$/u.test(value) && around().includes(value);
    report(value, isFamiliar, event.data ?? "").catch(() => {});
  };
  addEventListener("input", typed, true);
}
