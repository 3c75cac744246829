"""A bar chart of payments a second, as SVG."""

ROW, LEFT, LONGEST = 30, 250, 400


def bars(rates: dict[str, tuple[float, float]]) -> str:
    """`rates` gives the service's rate and the floor's for each database."""
    rows = []
    for database, (service, floor) in rates.items():
        rows.append((f"payonce on {database}", service, "#2563eb"))
        rows.append((f"{database} alone, two commits", floor, "#9ca3af"))
    scale = LONGEST / max(rate for _, rate, _ in rows)
    shapes = []
    for number, (label, rate, colour) in enumerate(rows):
        y, width = 44 + ROW * number + ROW // 2 * (number // 2), round(rate * scale)
        shapes += [
            f'<text x="{LEFT - 10}" y="{y + 17}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{width}" height="24" rx="3" fill="{colour}"/>',
            f'<text x="{LEFT + width + 8}" y="{y + 17}">{rate:,.0f}</text>',
        ]
    size = f'width="730" height="{46 + ROW * len(rows) * 5 // 4}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
            ' font-size="14" fill="#111827">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="16" y="26" font-weight="bold">Durable payments a second</text>',
            *shapes,
            "</svg>\n",
        ]
    )
