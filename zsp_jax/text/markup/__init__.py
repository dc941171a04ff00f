"""The text that a reader sees in web pages, subtitles, Markdown, wiki dumps and the cells of tables."""
