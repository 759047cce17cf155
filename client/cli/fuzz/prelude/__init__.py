"""A program from `tensorctl fuzz`, computed by tensord and by NumPy. It is at the end of the file.

Each node runs by itself, and is compared with NumPy on the same inputs. Then the whole program runs
fused, and must give the same bits. The exit status is 0 if all agree, 1 if not, and 2 if the check
could not be made. It needs NumPy 2 and the tensord package.
"""
