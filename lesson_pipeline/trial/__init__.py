"""Internal. `lesson-pipeline trial`: running an agent on fixed tasks, each time with a random half of the lessons."""
