// Reading the text of some elements as a person would. The argument is what shown.js gives.
({ ancestorsOf, ask, childrenOf, isShown, parentOf, rectsOf, styleOf }) => {
  const GAP = "\x1f"; // Between two pieces of text that stand apart. words.py knows it too.
  const SAYS_ITS_VALUE = "textarea, input:is([type=button], [type=submit], [type=reset], [readonly]:not([type=password]))";

  function touch(one, next) {
    const overlap = Math.min(one.bottom, next.bottom) - Math.max(one.top, next.top);
    const isNear = (gap) => gap > -3 && gap < 1.5;
    return overlap > Math.min(one.height, next.height) / 2 && (isNear(next.left - one.right) || isNear(one.left - next.right));
  }

  /** The words that a style sheet puts before or after an element's content. */
  function generated(element, place) {
    const style = getComputedStyle(element, place);
    if (!style.content.includes('"') || style.content.includes("url(")) return "";
    const isHidden = style.display === "none" || style.visibility !== "visible" || style.opacity === "0" || style.transform.startsWith("matrix(0,");
    const strings = isHidden || !isShown(element) ? [] : style.content.split(/(?<=") \/ /)[0].match(/"(\\.|[^"\\])*"/g) ?? [];
    return strings.map((each) => each.slice(1, -1).replace(/\\a ?/g, " ").replace(/\\(.)/g, "$1")).join("");
  }

  function inItsCase(text, { textTransform }) {
    if (textTransform === "capitalize") return text.replace(/(?<!\S)\p{L}/gu, (letter) => letter.toUpperCase());
    return { uppercase: text.toUpperCase(), lowercase: text.toLowerCase() }[textTransform] ?? text;
  }

  /**
   * An element's text, and for each piece of it, its end and its element.
   * With `unseen`, hidden text is read too. With `styled`, it has the case that a style gives it.
   */
  function read(root, { unseen = false, styled = false } = {}) {
    let [text, last] = ["", null];
    const pieces = [];
    function add(more, element, rects = []) {
      if (!more) return;
      const isJoined = last && rects.length && (unseen || touch(last, rects[0]));
      text += (isJoined ? "" : GAP) + (styled ? inItsCase(more, styleOf(element)) : more).replace(/[\u200b\xad]/g, "").normalize();
      pieces.push([text.length, element]);
      last = rects.at(-1);
    }
    (function visit(node) {
      if (node instanceof Text) {
        if (!node.data.trim()) return void (text += node.data && " ");
        const rects = unseen ? [true] : rectsOf(node);
        return void (rects.length && add(node.data, parentOf(node), rects));
      }
      if (!(node instanceof Element) || ask(node, "matches", "head, script, style, noscript, title, iframe")) return;
      const { display } = styleOf(node);
      if (display === "none" && !unseen) return;
      if (ask(node, "matches", `option, ${SAYS_ITS_VALUE}`)) {
        // What was typed into a field is no sign that the app has taken it.
        const wasTyped = node.localName === "textarea" && node !== root && node.value !== node.defaultValue;
        return void (!wasTyped && (unseen || isShown(node)) && add(node.label ?? node.value, node));
      }
      // Where the text is shown, its place on the page says whether it runs on.
      const standsApart = display === "table-cell" || /^(button|br)$/.test(node.localName) || (unseen && !/^(inline|contents)$/.test(display));
      if (standsApart) last = null;
      if (!unseen) add(generated(node, "::before"), node);
      childrenOf(node).forEach(visit);
      if (!unseen) add(generated(node, "::after"), node);
      if (standsApart) last = null;
    })(root);
    return { text, pieces };
  }

  /** The smallest element around each place where the text is. */
  function search(root, [source, flags], unseen) {
    const { text, pieces } = read(root, { unseen });
    let index = 0;
    const elementAt = (offset) => {
      while (index < pieces.length - 1 && pieces[index][0] <= offset) index++;
      return pieces[index][1];
    };
    return [...(pieces.length ? text.matchAll(new RegExp(source, `${flags}g`)) : [])].map((match) => {
      const around = ancestorsOf(elementAt(match.index));
      return ancestorsOf(elementAt(match.index + match[0].length - 1)).find((each) => around.includes(each));
    });
  }

  // An element that shows is judged by the text that shows. A hidden one still counts as a match.
  const finds = (root, expression) => [
    ...search(root, expression, false),
    ...search(root, expression, true).filter((element) => !isShown(element)),
  ];
  function has(element, expression) {
    const { text } = read(element, { unseen: !isShown(element) });
    return [text, text.replace(/[\s\x1f]+/g, " ").trim()].some((form) => new RegExp(...expression).test(form));
  }
  const inOrder = (elements) =>
    [...new Set(elements)].sort((a, b) => (Node.prototype.compareDocumentPosition.call(a, b) & Node.DOCUMENT_POSITION_FOLLOWING ? -1 : 1));

  return {
    find: (elements, expression) => inOrder(elements.flatMap((each) => finds(each, expression))),
    has: (elements, expression) => elements.filter((each) => has(each, expression)),
    is: (elements, expression) => elements.filter((each) => finds(each, expression).includes(each)),
    shown: (elements) => [elements.length, [...elements.keys()].filter((index) => isShown(elements[index]))],
    texts: ([element]) => [read(element).text, read(element, { styled: true }).text],
    hold: (elements, node) => ancestorsOf(node).some((each) => elements.includes(each)),
  };
}
