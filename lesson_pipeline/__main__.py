"""`python -m lesson_pipeline`."""

from lesson_pipeline.cli import main

if __name__ == "__main__":
    main()
