#let report = json(bytes(sys.inputs.content))
#let muted = luma(90)
#let fills = (helps: rgb("#d6e8f5"), hurts: rgb("#fbe0cf"), band: luma(240))
#let rule = table.hline(stroke: 0.6pt)

#set document(title: report.footer, date: none)
#set text(size: 10pt, font: ("Libertinus Serif", "DejaVu Sans"))
#set page(paper: "a4", margin: (x: 1.8cm, y: 2cm), footer: context text(8pt, muted)[
  #report.footer #h(1fr) #counter(page).display("1 of 1", both: true)
])
#show heading: set block(above: 1.4em, below: 0.8em)
// A long name has no spaces, and would run out of its cell or off the page.
#show regex("[^\s\u{200B}]{21,}"): word => word.text.clusters().chunks(10).map(part => part.join()).join("\u{200B}")
// An interval stays on one line.
#show regex("\\[[+−][\\d.]+, [+−][\\d.]+\\]"): box

// `parts` are strings, and pairs of a natbib command and a bibliography key.
#let join-parts(parts) = parts.map(part => if type(part) == str { part } else {
  cite(label(part.last()), form: if part.first() == "citet" { "prose" } else { "normal" })
}).join()

#let format-caption(each) = text(8.5pt)[#if each.title != "" { strong(each.title + ": ") }#join-parts(each.caption)]

#let table-cell(cell, is-header, is-text) = {
  let sizes = (8.3pt, if cell.lines.len() > 2 { 7.3pt } else { 6.8pt }, 6.2pt)
  let lines = cell.lines.enumerate().map(((index, line)) => text(
    sizes.at(calc.min(index, 2)),
    fill: if index > 0 and index == cell.lines.len() - 1 { muted } else { black },
    weight: if is-header { "bold" } else { "regular" },
    style: if cell.fill == "band" { "italic" } else { "normal" },
    if is-text or is-header or line.contains(regex("[a-z]{3}")) { line } else { line.replace(" ", "\u{00A0}") },
  ))
  table.cell(
    colspan: cell.span,
    fill: fills.at(cell.fill, default: none),
    align: horizon + if is-text { left } else if cell.span > 1 { center } else { right },
    breakable: false,
    par(leading: 0.45em, lines.join(linebreak())),
  )
}

#let build-table(each) = {
  let cells(row, is-header) = row.enumerate().map(((x, cell)) => table-cell(cell, is-header, x < each.text-columns))
  let has-stacks = each.rows.flatten().any(cell => cell.lines.len() > 1)
  let lines = each.rows.map(row => calc.max(..row.map(cell => cell.lines.len()))).sum(default: 0)
  align(center, block(sticky: true, above: 1.3em, below: 0.6em, align(left, format-caption(each))))
  // Only a short table stays on one page, since moving a table leaves a gap of its height.
  align(center, block(breakable: lines > 12, table(
    columns: each.columns,
    stroke: (_, y) => if y > each.header.len() and has-stacks { (top: 0.3pt + luma(215)) },
    inset: (x: if each.columns > 8 { 2.5pt } else { 4pt }, y: 3pt),
    ..if each.header.len() > 0 { (table.header(rule, ..each.header.map(row => cells(row, true)).flatten(), rule),) },
    ..each.rows.map(row => if row.first().fill == "band" {
      table.header(level: 2, ..cells(row, false))
    } else { cells(row, false) }).flatten(),
    ..if each.header.len() > 0 { (rule,) },
  )))
}

#let build-contents() = context {
  let entries = query(heading.where(level: 1)).map(section => link(section.location())[
    #section.body #box(width: 1fr, repeat(gap: 2pt)[.]) #section.location().page()
  ])
  let parts = entries.chunks(calc.max(1, calc.ceil(entries.len() / 3)))
  block(sticky: true, above: 1.4em, strong[Contents])
  block(breakable: false, text(8.5pt, grid(
    columns: (1fr, 1fr, 1fr), column-gutter: 2em, ..parts.map(part => part.join(linebreak())),
  )))
}

#let build-figure(each) = block(breakable: false, width: 100%, align(left, {
  image(bytes(each.svg), format: "svg", width: 100%)
  block(above: 0.5em, format-caption(each))
}))

#let build-block(each, next) = {
  let paragraphs = each.at("paragraphs", default: ()).map(join-parts)
  if each.kind == "heading" {
    heading(level: each.level, each.text)
  } else if each.kind == "table" {
    build-table(each)
  } else if each.kind == "figure" {
    build-figure(each)
  } else if each.kind == "title" {
    par(text(19pt, weight: "bold", paragraphs.first()) + linebreak() + text(12pt, paragraphs.last()))
  } else if each.kind == "answer" {
    par(text(12pt, weight: "bold", paragraphs.join(" ")))
  } else if each.kind == "contents" {
    build-contents()
  } else if each.kind == "bibliography" {
    show bibliography: set text(8.5pt)
    show bibliography: set par(spacing: 0.8em)
    bibliography(bytes(report.bibliography), title: none, style: "springer-basic-author-date")
  } else if each.kind == "caution" {
    block(fill: rgb("#fff4d6"), inset: 8pt, width: 100%, text(9pt, paragraphs.join(" ")))
  } else if each.kind == "bullets" {
    list(..paragraphs)
  } else if each.kind == "note" {
    par(text(8.5pt, muted, paragraphs.join(linebreak())))
  } else if each.kind == "code" {
    let rows = calc.ceil(each.lines.len() / 2)
    let halves = each.lines.chunks(rows).map(lines => text(7pt, raw(lines.join("\n"), block: true)))
    grid(columns: (1fr, 1fr), column-gutter: 1em, ..halves)
  } else {
    // The paragraph that introduces a table or a figure stays on its page.
    for (number, paragraph) in paragraphs.enumerate(start: 1) {
      block(sticky: number == paragraphs.len() and next.kind in ("table", "figure"), par(paragraph))
    }
  }
}

#let is-tall(each) = float(each.svg.match(regex("height=\"([\\d.]+)pt")).captures.first()) > 180

#let sections = ((),)
#for each in report.blocks {
  if each.kind == "heading" and each.level == 1 { sections.push(()) }
  sections.last().push(each)
}
#let summary-end = sections.position(blocks => blocks.any(each => each.kind == "contents"))

// A section's only figure floats after it if it is tall, so that text fills a page that has no
// room for it. Several figures stay in their section, as queued floats would interrupt others.
#for (index, blocks) in sections.enumerate() {
  let figures = blocks.filter(each => each.kind == "figure")
  let is-summary = summary-end == none or index <= summary-end
  let has-float = not is-summary and figures.len() == 1 and blocks.len() > 2 and is-tall(figures.first())
  if has-float { blocks = blocks.filter(each => each.kind != "figure") }
  if figures.len() > 0 and not has-float { place.flush() }
  for (each, next) in blocks.zip((..blocks, (kind: "")).slice(1)) { build-block(each, next) }
  if has-float { place(bottom, float: true, build-figure(figures.first())) }
}
