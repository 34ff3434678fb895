"""Which tokens have been seen before?"""
