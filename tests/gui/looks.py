"""Measures what a page looks like."""

LEAST_CONTRAST = 4.5

# A canvas mixes the colours as the page does, in whichever notation they were computed.
_CONTRASTS = """root => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true })
    const luminance = (colours) => {
        for (const colour of ['white', ...colours]) {
            canvas.fillStyle = colour
            canvas.fillRect(0, 0, 1, 1)
        }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
            .map((part) => part / 255)
            .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
    }
    const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim())
    return [...root.querySelectorAll('*')].filter((e) => hasText(e) && e.checkVisibility()).map((element) => {
        const behind = []
        for (let at = element; at; at = at.parentElement) behind.unshift(getComputedStyle(at).backgroundColor)
        const [ground, ink] = [luminance(behind), luminance([...behind, getComputedStyle(element).color])]
        return [element.textContent, Math.max(ground / ink, ink / ground)]
    })
}"""

_OUTSIDE = """root => [...root.querySelectorAll('*')]
    .filter((element) => element.checkVisibility())
    .filter((element) => element.getBoundingClientRect().right > root.getBoundingClientRect().right + 1)
    .map((element) => element.textContent)"""


def faint_texts(element):
    """Those in the element whose contrast, as WCAG defines it, is too low."""
    contrasts = element.evaluate(_CONTRASTS)
    assert contrasts
    return {text: round(contrast, 1) for text, contrast in contrasts if contrast < LEAST_CONTRAST}


def overflowing(element):
    """The text of whatever sticks out at its right."""
    return element.evaluate(_OUTSIDE)


def check_readable(element):
    """In the dark theme, and then the light one."""
    for scheme in ("dark", "light"):
        element.page.emulate_media(color_scheme=scheme)
        element.page.wait_for_function(
            "dark => document.body.hasAttribute('data-ds-dark-theme') === dark && !document.getAnimations().some("
            "(animation) => animation instanceof CSSTransition)",
            arg=scheme == "dark",
        )
        assert (faint_texts(element), overflowing(element)) == ({}, []), scheme
