"""All that comes before the stored draws and is not an exact step: survey, start and edits."""
