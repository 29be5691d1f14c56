// Turns what a program wrote for a terminal into text and colours.

import { h } from "./dom.js";

/** Escape sequences, also unfinished ones, and control characters besides tab and the line ends. */
const UNPRINTED = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;
const STYLING = /\x1b\[([0-9;:]*)m/g;
const SIXTEEN = [
  0x000000, 0xd03035, 0x1f9d4d, 0xc79a12, 0x3572d8, 0xb44bc4, 0x149cab, 0xbbbbbb,
  0x777777, 0xff5f5a, 0x3fcf6b, 0xf2cf3a, 0x66a0ff, 0xe17bf0, 0x3ed2e0, 0xffffff,
];
const SWITCHES = {
  1: { bold: true }, 2: { dim: true }, 3: { italic: true }, 4: { underline: true }, 7: { inverse: true }, 9: { struck: true },
  22: { bold: false, dim: false }, 23: { italic: false }, 24: { underline: false }, 27: { inverse: false }, 29: { struck: false },
  39: { ink: undefined }, 49: { ground: undefined },
};
const [BLACK, WHITE] = [[0, 0, 0], [255, 255, 255]];
/** In each scheme, the background of a log with the least contrast: that of a chosen line. */
const GROUNDS = [[220, 230, 248], [33, 48, 74]];
const LEAST_CONTRAST = 4.6;

export const PLAIN = {};

function fromPalette(index) {
  if (index < 16) return [16, 8, 0].map((shift) => (SIXTEEN[index] >> shift) & 255);
  if (index >= 232) return Array(3).fill(8 + 10 * (index - 232));
  return [36, 6, 1].map((step) => Math.floor((index - 16) / step) % 6).map((level) => level && 55 + 40 * level);
}

/** Takes what follows 38 or 48 out of `codes`. */
function takeColour(codes) {
  const byte = () => Math.min(255, Number(codes.shift() ?? 0));
  const mode = byte();
  if (mode === 5) return fromPalette(byte());
  return mode === 2 ? [byte(), byte(), byte()] : undefined;
}

function restyle(style, parameters) {
  for (const codes = parameters.split(";"); codes.length; ) {
    const [first, ...parts] = codes.shift().split(":");
    const code = first === "4" && parts[0] === "0" ? 24 : Number(first);
    const [tens, digit] = [Math.floor(code / 10), code % 10];
    const layer = { 3: "ink", 9: "ink", 4: "ground", 10: "ground" }[tens];
    // With colons, the name of a colour space may come before red, green and blue.
    if (parts.length === 5) parts.splice(1, 1);
    if (code === 0) style = PLAIN;
    else if (code in SWITCHES) style = { ...style, ...SWITCHES[code] };
    else if (layer && digit < 8) style = { ...style, [layer]: fromPalette(digit + (tens > 4 ? 8 : 0)) };
    else if (digit === 8 && tens >= 3 && tens <= 5) {
      const colour = takeColour(parts.length ? parts : codes);
      if (layer) style = { ...style, [layer]: colour };
    }
  }
  return style;
}

/** The style in force at the end of `raw`. */
export function styleAfter(raw, style) {
  const reset = Math.max(0, raw.lastIndexOf("\x1b[0m"));
  for (const [, parameters] of raw.slice(reset).matchAll(STYLING)) style = restyle(style, parameters);
  return style;
}

const printed = (raw) => raw.replace(UNPRINTED, "");

/** Splits a line that redraws itself into what was overwritten, and its last text. */
export function splitRedrawn(line) {
  const texts = line.split("\r");
  const last = Math.max(0, texts.findLastIndex((text) => printed(text).trim()));
  return [texts.slice(0, last), texts.slice(last)].map((part) => part.join("\r"));
}

export function plainText(raw) {
  const text = printed(raw);
  return text.includes("\r") ? text.split("\n").map((line) => splitRedrawn(line)[1].replaceAll("\r", "")).join("\n") : text;
}

/** For each line of `raw`, its pieces of text with their styles. */
export function styledLines(raw, style) {
  return raw.split("\n").map((line) => {
    const [overwritten, shown] = splitRedrawn(line);
    style = styleAfter(overwritten, style);
    return shown.split(STYLING).flatMap((part, place) => {
      if (place % 2) style = restyle(style, part);
      const text = place % 2 ? "" : printed(part).replaceAll("\r", "");
      return text ? [{ text, style }] : [];
    });
  });
}

function luminance(colour) {
  const [r, g, b] = colour.map((byte) => byte / 255).map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}

const contrast = (a, b) => Math.max(luminance(a) / luminance(b), luminance(b) / luminance(a));
const css = (colour) => `rgb(${colour.join(" ")})`;

/** `ink`, moved towards black or white until it can be read on `ground`. */
function readable(ink, ground) {
  const limit = contrast(BLACK, ground) > contrast(WHITE, ground) ? BLACK : WHITE;
  for (let step = 0; ink && step < 20; step++) {
    const mixed = ink.map((byte, at) => Math.round(byte + ((limit[at] - byte) * step) / 20));
    if (contrast(mixed, ground) >= LEAST_CONTRAST) return css(mixed);
  }
  return css(limit);
}

export function styled({ text, style }) {
  if (style === PLAIN) return text;
  const span = h(["span", ...["bold", "dim", "italic", "underline", "struck"].filter((name) => style[name])].join("."), text);
  const [ink, ground] = style.inverse ? [style.ground, style.ink ?? fromPalette(8)] : [style.ink, style.ground];
  // The content security policy allows styles that are set this way, and no `style` attribute.
  if (ground) Object.assign(span.style, { color: readable(ink, ground), backgroundColor: css(ground) });
  else if (ink) span.style.color = `light-dark(${GROUNDS.map((usual) => readable(ink, usual))})`;
  return span;
}
