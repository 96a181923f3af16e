"""Report sections. Each `build_*_section` yields document blocks from `FormattedResults`."""
