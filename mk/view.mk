# The assembler embeds these, so the compiler does not list them as dependencies.
$(foreach variant,release asan tsan fuzz,build/$(variant)/sm/view/html.o): sm/view/page.html sm/view/page.js
