"""Tomlin and Pavlick's *Incremental Pragmatics and Emergent Communication*.

Modules in dependency order: games, learners, training, measures, studies, plots, widget. `task_and_talk` implements
the game that the slides simplify, and is the only module that imports torch. No module imports the image pipeline.
"""
