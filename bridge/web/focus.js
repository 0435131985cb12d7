// Keeps the keyboard's place when the button that was pressed goes away.

/**
 * Returns a function that moves the focus to the button's card or strip, unless the person has moved it elsewhere.
 * @param {HTMLElement} button
 */
export function keepFocusNear(button) {
  const around = /** @type {HTMLElement | null} */ (button.closest('.sidecar'))
  return () => {
    if (document.activeElement === button || document.activeElement === document.body)
      around?.focus({ preventScroll: true })
  }
}
