"""`vlscore export`: results as a spreadsheet, with the doubtful values marked."""
