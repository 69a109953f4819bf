"""What an actor is: mailbox, state machine, operation, letter, and the bus between them.

Knows no kind of actor but the dead letters, where any letter may end. May import `persist`.
"""
