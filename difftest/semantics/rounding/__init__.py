"""How far may honest rounding move the answer?"""
